import functools
import http.server
import os
import threading

import pytest

from t2t_guard.errors import AuditError
from t2t_guard.vocab import read_vocabulary
from tests.support.installed import import_or_skip
from tests.vocab.samples import lines, numbered, sentencepiece_model, subwords, tokenizer, write

TOKENS = ["<pad>", "</s>", "a"]
FILES = {
    "tokenizer.json": tokenizer(TOKENS),
    "vocab.txt": lines(TOKENS),
    "spiece.model": sentencepiece_model(TOKENS),
    "config.json": {"vocab_size": 3},
    "vocab.p.8.subwords": subwords("a"),
}


def names(vocabulary):
    return [os.path.basename(path) for path in vocabulary.files]


@pytest.mark.parametrize("first", range(len(FILES)))
@pytest.mark.parametrize("slash", ["", "/"])
def test_a_folder_stands_for_its_most_complete_file(tmp_path, first, slash):
    for name in list(FILES)[first:]:
        write(tmp_path, name, FILES[name])
    vocabulary = read_vocabulary(f"{tmp_path}{slash}")
    assert (vocabulary.size, vocabulary.source) == (3, list(FILES)[first])
    assert vocabulary.files[0] == str(tmp_path / vocabulary.source)


def test_a_folder_of_several_vocabularies_asks_for_one(tmp_path):
    for language in ("de", "en"):
        write(tmp_path, f"dict.{language}.txt", "a 9\n")
    with pytest.raises(AuditError, match=r"2 vocabularies, such as dict\.de\.txt and dict\.en\.txt; name one"):
        read_vocabulary(str(tmp_path))


@pytest.mark.parametrize("files", [["gpt2-vocab.json", "gpt2-merges.txt"], ["encoder.json", "vocab.bpe"]])
def test_merges_are_part_of_a_vocabulary_under_each_of_their_names(tmp_path, files):
    write(tmp_path, files[0], numbered(["a", "b", "<|endoftext|>"]))
    write(tmp_path, files[1], "a b\n")
    assert names(read_vocabulary(str(tmp_path / files[0]))) == files


def test_the_files_of_a_vocabulary_are_those_that_it_depends_on(tmp_path):
    write(tmp_path, "vocab.json", numbered(["a", "b", "<|endoftext|>"]))
    write(tmp_path, "merges.txt", "a b\n")
    write(tmp_path, "added_tokens.json", {"<new>": 3})
    write(tmp_path, "special_tokens_map.json", {"eos_token": "<|endoftext|>"})
    write(tmp_path, "config.json", {"vocab_size": 4, "eos_token_id": 2})
    used = ["vocab.json", "added_tokens.json", "special_tokens_map.json", "merges.txt"]
    assert names(read_vocabulary(str(tmp_path))) == used
    write(tmp_path, "config.json", {"vocab_size": 4, "pad_token_id": 2})
    assert sorted(names(read_vocabulary(str(tmp_path)))) == sorted([*used, "config.json"])


class DeniesAbsentKeys(http.server.SimpleHTTPRequestHandler):
    """As S3 treats a reader who may not list the bucket."""

    def send_head(self):
        if os.path.isfile(self.translate_path(self.path)):
            return super().send_head()
        return self.send_error(403)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def store(tmp_path):
    import_or_skip("aiohttp")
    handler = functools.partial(DeniesAbsentKeys, directory=str(tmp_path))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("path", ["bert/vocab.txt", "bert", "bert/"])
def test_a_store_that_denies_absent_keys_is_read_with_a_note(tmp_path, store, path):
    (tmp_path / "bert").mkdir()
    write(tmp_path / "bert", "vocab.txt", FILES["vocab.txt"])
    write(tmp_path / "bert", "added_tokens.json", {"<new>": 3})
    vocabulary = read_vocabulary(f"{store}/{path}")
    assert (vocabulary.size, vocabulary.files) == (4, (f"{store}/bert/vocab.txt", f"{store}/bert/added_tokens.json"))
    assert "denied access to tokenizer.json, tokenizer_config.json" in vocabulary.note


def test_a_denied_vocabulary_is_named(store):
    with pytest.raises(AuditError, match=r"cannot read the vocabulary \S+/vocab\.txt: access denied"):
        read_vocabulary(f"{store}/vocab.txt")
