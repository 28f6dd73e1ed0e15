import pytest

from t2t_guard import audit
from t2t_guard.auditor.formats.compiled import scanner_names
from tests.support.eager_tensorflow import tensorflow  # noqa: F401
from tests.support.records import SHARD, write


@pytest.fixture(params=scanner_names())
def scanner(request, monkeypatch):
    """Runs the test once with each scanner that this machine has."""
    monkeypatch.setenv("T2T_GUARD_SCANNER", request.param)
    return request.param


@pytest.fixture
def audit_shard(tmp_path):
    """Audits one shard, given as bytes or as records, against a bound of 100 unless told otherwise."""

    def run(content, **flags):
        write(tmp_path / SHARD, content)
        return audit(tmp_path, **{"vocab_size": 100, **flags})

    return run
