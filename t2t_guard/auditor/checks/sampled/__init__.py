"""Checks for ids that are in range and still wrong, as pure functions of a sample. See docs/wrong-ids.md."""

from typing import Dict, List, NamedTuple

from t2t_guard.auditor.checks.sampled.endings import check_endings
from t2t_guard.auditor.checks.sampled.sample import Sample, SampledRecord, Symptom, text_features
from t2t_guard.auditor.checks.sampled.special_tokens import check_special_tokens
from t2t_guard.auditor.checks.sampled.vocabulary_fit import Fit, check_fit
from t2t_guard.schema.feature import Feature

__all__ = ["Examined", "Fit", "Sample", "SampledRecord", "Symptom", "check_sample"]


class Examined(NamedTuple):
    symptoms: List[Symptom]
    texts: List[Feature]  # The features that hold running text.
    fits: Dict[str, Fit]  # For those of them that have a vocabulary.


def check_sample(sample: Sample) -> Examined:
    texts = text_features(sample)
    fits = {
        one.name: check_fit(sample, one, sample.vocabularies[one.name])
        for one in texts
        if one.name in sample.vocabularies
    }
    symptoms = [fit.symptom for fit in fits.values() if fit.symptom]
    symptoms += check_endings(sample, texts)
    for feature in texts:
        # Features that share a vocabulary share what is wrong with it.
        symptoms += [
            symptom
            for symptom in check_special_tokens(sample, feature)
            if all(symptom.message != s.message for s in symptoms)
        ]
    return Examined(symptoms, texts, fits)
