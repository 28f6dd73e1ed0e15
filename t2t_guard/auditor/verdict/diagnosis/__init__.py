"""Guesses causes from the evidence of a whole dataset. docs/diagnosis.md lists them."""

from typing import List, Mapping, Sequence

from t2t_guard.auditor.checks.sampled import Fit
from t2t_guard.auditor.results.report import Diagnosis
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.auditor.verdict.diagnosis.files import diagnose_files
from t2t_guard.auditor.verdict.diagnosis.ids import diagnose_ids
from t2t_guard.auditor.verdict.wording import Located, Scans


def diagnose(
    result: DatasetResult, troubled: Scans, findings: Sequence[Located], fits: Mapping[str, Fit]
) -> List[Diagnosis]:
    """`troubled` are the scans that met a fault, and `findings` are those about whole shards or features."""
    of_files = list(diagnose_files(troubled, findings))
    causes = {diagnosis.cause for diagnosis in of_files}
    of_ids = () if "wrong_dtype" in causes else diagnose_ids(result, fits)
    said_already = "vocab_too_small" if "wrong_checkpoint" in causes else None
    diagnoses = [*(one for one in of_ids if one.cause != said_already), *of_files]
    return sorted(diagnoses, key=lambda diagnosis: diagnosis.cause == "unknown")
