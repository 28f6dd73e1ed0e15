import pytest


@pytest.fixture
def small_pieces(monkeypatch):
    """Cuts even small files into many parts and batches."""
    monkeypatch.setattr("t2t_guard.auditor.run.tasks.MIN_PART_BYTES", 2**9)
    monkeypatch.setattr("t2t_guard.auditor.formats.columnar.reader.Reader.batch_bytes", lambda self, usual: 2**9)
    monkeypatch.setattr("t2t_guard.auditor.formats.flat.stream.BLOCK_BYTES", 2**7)
