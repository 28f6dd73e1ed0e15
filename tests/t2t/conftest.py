import pytest


@pytest.fixture
def data_dir(tmp_path):
    """A folder with the tiny problems' two vocabularies."""
    from tests.support.t2t_stack import SMALL_VOCAB, VOCAB, write_vocab

    folder = tmp_path / "data"
    folder.mkdir()
    write_vocab(folder / "vocab.tiny", VOCAB)
    write_vocab(folder / "vocab.small", SMALL_VOCAB)
    return folder
