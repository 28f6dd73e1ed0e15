"""Checks for ids that are in range and still wrong, as pure functions of a sample. See docs/wrong-ids.md."""

from typing import Dict, List, NamedTuple

from t2t_guard.auditor.checks.sampled.endings import Endings, check_endings, find_endings
from t2t_guard.auditor.checks.sampled.labels import check_labels
from t2t_guard.auditor.checks.sampled.lessons import Learning, find_learning
from t2t_guard.auditor.checks.sampled.sample import Sample, SampledRecord, Symptom
from t2t_guard.auditor.checks.sampled.special_tokens import check_special_tokens
from t2t_guard.auditor.checks.sampled.vocabulary_fit import Fit, check_fit
from t2t_guard.schema import loss

__all__ = ["Examined", "Fit", "Sample", "SampledRecord", "Symptom", "check_sample"]


class Examined(NamedTuple):
    symptoms: List[Symptom]
    learning: Learning
    endings: List[Endings]
    fits: Dict[str, Fit]  # For the texts that have a vocabulary.


def check_sample(sample: Sample) -> Examined:
    learning = find_learning(sample)
    endings = find_endings(sample, learning)
    has_targets = any(loss.is_target(one.name) for one in learning.texts)
    texts = [one for one in learning.texts if not (has_targets and loss.is_decoder_input(one.name))]
    fits = {one.name: check_fit(sample, learning, one) for one in texts if one.name in sample.vocabularies}
    symptoms = [fit.symptom for fit in fits.values() if fit.symptom]
    symptoms += check_labels(sample, learning)
    # Misplaced labels and foreign ids say nothing of where texts end.
    if not any(one.kind == "misaligned_labels" or (one.kind == "vocab_mismatch" and one.is_error) for one in symptoms):
        symptoms += check_endings(sample, endings)
    for feature in texts:
        # Features that share a vocabulary share what is wrong with it.
        found = check_special_tokens(sample, feature, learning.rows[feature.name])
        symptoms += [one for one in found if all(one.message != other.message for other in symptoms)]
    return Examined(symptoms, learning._replace(texts=texts), endings, fits)
