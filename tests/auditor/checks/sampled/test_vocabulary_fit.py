import random

import pytest

from tests.auditor.checks.sampled.helpers import sentences, signs, word_list

RESERVED = ["<pad>", "<EOS>"]


def zipf_sentences(size, count=200):
    generator, words = random.Random(0), range(2, size)
    weights = [1 / rank for rank in range(1, size - 1)]
    return [*(generator.choices(words, weights, k=generator.randrange(5, 20)) for _ in range(count)), [9, size - 1]]


@pytest.mark.parametrize("eos", [1, 3])
def test_whole_words_whose_ids_are_all_too_high_look_shifted(tmp_path, eos):
    records = [{"targets": [*(id_ + 2 for id_ in ids), eos]} for ids in zipf_sentences(1503)]
    found = signs(tmp_path, records, word_list(tmp_path / "words.txt", RESERVED, 1503))
    assert "They look 2 too high" in found["vocab_mismatch"].message


def test_ids_added_past_the_end_do_not_look_shifted(tmp_path):
    records = [{"targets": [*ids, 1]} for ids in zipf_sentences(1505)]
    assert signs(tmp_path, records, word_list(tmp_path / "words.txt", RESERVED, 1503)) == {}


@pytest.mark.parametrize(("wrap", "expected"), [(2**16, True), (2**15, True), (2**20, False)])
def test_ids_that_stop_at_a_16_bit_limit_are_not_a_larger_vocabularys(tmp_path, wrap, expected):
    records = [{"inputs": [*(max(id_ % wrap, 2) for id_ in ids), 1]} for ids in sentences(200, high=100_000)]
    found = signs(tmp_path, records, word_list(tmp_path / "words.txt", RESERVED, 100_000))
    assert ("vocab_mismatch" in found) == expected


@pytest.mark.parametrize(("last_word", "expected"), [("house", True), (".", False), ("STOP", False)])
def test_a_word_that_only_ends_records_is_another_vocabularys_eos(tmp_path, last_word, expected):
    vocabulary = word_list(tmp_path / "words.txt", [*RESERVED, last_word])
    found = signs(tmp_path, [{"inputs": [*ids, 2]} for ids in sentences()], vocabulary)
    assert ("vocab_mismatch" in found) == expected
