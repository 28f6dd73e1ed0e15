"""Checks for ids that are in range and still wrong, as pure functions of a sample. See docs/wrong-ids.md."""

from typing import Dict, List, NamedTuple

from t2t_guard.auditor.checks.sampled.endings import check_endings
from t2t_guard.auditor.checks.sampled.sample import Feature, Record, Sample, Sign, text_features
from t2t_guard.auditor.checks.sampled.special_tokens import check_special_tokens
from t2t_guard.auditor.checks.sampled.vocabulary_fit import Fit, check_fit

__all__ = ["Feature", "Fit", "Outcome", "Record", "Sample", "Sign", "check_sample"]


class Outcome(NamedTuple):
    signs: List[Sign]
    texts: List[Feature]  # The features that hold running text.
    fits: Dict[str, Fit]  # For those of them that have a vocabulary.


def check_sample(sample: Sample) -> Outcome:
    texts = text_features(sample)
    fits = {feature.name: check_fit(sample, feature, feature.vocabulary) for feature in texts if feature.vocabulary}
    signs = [fit.sign for fit in fits.values() if fit.sign]
    signs += check_endings(sample, texts)
    for feature in texts:
        # Features that share a vocabulary share what is wrong with it.
        signs += [
            sign for sign in check_special_tokens(sample, feature) if all(sign.message != s.message for s in signs)
        ]
    return Outcome(signs, texts, fits)
