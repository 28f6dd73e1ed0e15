"""Sizes, text and names, held to tensor2tensor's own encoders and registry."""

import importlib.util
import os
import random
import re
import sys

import pytest

from t2t_guard.vocab import builtin_problems, byte_vocabulary, find_vocabulary, read_vocabulary, vocabulary_of
from tests.support.installed import import_or_skip
from tests.support.shared import shared_data
from tests.vocab.samples import subwords, write

if sys.version_info >= (3, 8) or importlib.util.find_spec("tensor2tensor") is None:
    pytest.skip("needs tensor2tensor on Python 3.7, where it imports unpatched", allow_module_level=True)
os.environ.setdefault("NO_GCE_CHECK", "true")  # Or TensorFlow may ask whether it runs in Google's cloud.
tf = import_or_skip("tensorflow")
if not tf.__version__.startswith("1."):
    pytest.skip("the whole registry imports unpatched only on TensorFlow 1", allow_module_level=True)

text_encoder = importlib.import_module("tensor2tensor.data_generators.text_encoder")
registry = importlib.import_module("tensor2tensor.utils.registry")

SENTENCES = ["Hello,  world_1!", " a\\b \\u \\12; é語\u2028😀\n", "x² ½ Ⅳ 一 二 _ __", "'quoted' \"twice\""]
TEXT_FEATURES = ("inputs", "targets", "context")
# These need Atari, data files or a missing class merely to be built, and have no text vocabulary.
CANNOT_BE_BUILT = ("gym_", "image_vqav2", "image_fsns", "languagemodel_en_wiki_lm_squad_concat_subwords")


@pytest.mark.parametrize("encoder", ["SubwordTextEncoder", "TokenTextEncoder"])
def test_sizes_agree_on_awkward_lines(tmp_path, encoder):
    generator = random.Random(0)
    parts = ["\n", "\n", "\r\n", "a", "'a'", " ", "\u2028", "\x85", "\x0c", "x\ry\n"]
    name = "vocab.p.8.subwords" if encoder == "SubwordTextEncoder" else "vocab.p.tokens"
    for _ in range(100):
        content = generator.choice(["", "\ufeff"]) + "<pad>\n" + "".join(generator.choices(parts, k=12))
        path = write(tmp_path, name, content + generator.choice(["", "\r"]))
        assert read_vocabulary(path).size == getattr(text_encoder, encoder)(path).vocab_size, repr(content)


def assert_same_text(path, encoder):
    vocabulary = read_vocabulary(path)
    assert vocabulary.size == encoder.vocab_size
    generator = random.Random(0)
    for _ in range(2000):
        ids = generator.choices(range(vocabulary.size), k=8)
        assert vocabulary.decode(ids) == encoder.decode(ids).encode("utf-8", "replace").decode()


@pytest.mark.parametrize("quoted", [True, False])
def test_subwords_decode_as_the_encoder_does(tmp_path, quoted):
    path = str(tmp_path / "vocab.endefr.64")
    built = text_encoder.SubwordTextEncoder.build_from_generator(SENTENCES[:1] * 9, 64)
    built.store_to_file(path, add_single_quotes=quoted)
    encoder = text_encoder.SubwordTextEncoder(path)
    assert_same_text(path, encoder)
    if quoted:
        assert [read_vocabulary(path).decode(encoder.encode(text)) for text in SENTENCES] == SENTENCES


def test_the_real_wmt_vocabulary_decodes_as_the_encoder_does():
    path = str(shared_data("t2t-wmt32k") / "vocab.translate_ende_wmt32k.32768.subwords")
    assert_same_text(path, text_encoder.SubwordTextEncoder(path))


@pytest.mark.parametrize("name", ["vocab.p.tokens", "vocab.lmptb.10000", "en_qa1.vocab"])
def test_tokens_decode_as_the_encoder_does(tmp_path, name):
    path = str(tmp_path / name)
    text_encoder.TokenTextEncoder(None, vocab_list=" ".join(SENTENCES).split()).store_to_file(path)
    assert_same_text(path, text_encoder.TokenTextEncoder(path))


def test_bytes_decode_as_the_encoder_does():
    encoder, vocabulary = text_encoder.ByteTextEncoder(), byte_vocabulary()
    ids = [*encoder.encode(SENTENCES[1]), *range(encoder.vocab_size)]
    assert (vocabulary.size, vocabulary.decode(ids)) == (encoder.vocab_size, encoder.decode(ids))


def build_with_vocabularies(name, data_dir):
    """Writes each vocabulary that the problem asks for, with a size that no other has."""
    while True:
        problem = registry.problem(name)
        try:
            problem.get_feature_encoders(str(data_dir))
            return problem
        except (ValueError, tf.errors.NotFoundError) as error:
            missing = re.search(re.escape(f"{data_dir}{os.sep}") + r"([^\s;]+)", str(error))
            if missing is None or (data_dir / missing.group(1)).exists():
                raise
            size = 300 + len(os.listdir(str(data_dir)))
            write(data_dir, missing.group(1), subwords(f"w{n}_" for n in range(size)))


@pytest.fixture(scope="module")
def built_in(tmp_path_factory):
    """One data_dir with every vocabulary, and the table sizes by shard prefix and text feature."""
    importlib.import_module("tensor2tensor.problems")
    data_dir = tmp_path_factory.mktemp("data_dir")
    sizes, of_text = {}, set()
    for name in registry.list_base_problems():
        if name.startswith(CANNOT_BE_BUILT):
            continue
        if not registry.Registries.problems[name].__module__.startswith("tensor2tensor."):
            continue
        problem = build_with_vocabularies(name, data_dir)
        for feature, encoder in problem.feature_encoders(str(data_dir)).items():
            if feature not in TEXT_FEATURES or type(encoder) in (type(None), text_encoder.TextEncoder):
                continue
            key = (problem.dataset_filename(), feature)
            table = problem.get_hparams().vocab_size
            sizes.setdefault(key, set()).add(table.get(feature, getattr(encoder, "vocab_size", None)))
            has_file = isinstance(encoder, (text_encoder.SubwordTextEncoder, text_encoder.TokenTextEncoder))
            if (has_file and encoder.vocab_size >= 300) or type(encoder) is text_encoder.ByteTextEncoder:
                of_text.add(key)
    return data_dir, sizes, of_text


def matched_sizes(data_dir, dataset, feature):
    match = find_vocabulary(dataset, feature, os.listdir(str(data_dir)))
    if match.is_bytes:
        return {byte_vocabulary().size}
    return {read_vocabulary(str(data_dir / name)).size for name in match.files}


def test_a_matched_vocabulary_always_has_the_size_of_the_problems_table(built_in):
    data_dir, sizes, _ = built_in
    matched = {key: matched_sizes(data_dir, *key) for key in sizes}
    assert {key: found for key, found in matched.items() if found and found != sizes[key]} == {}
    assert sum(map(bool, matched.values())) > 350


def test_every_stored_text_feature_finds_its_vocabulary(built_in):
    data_dir, _, of_text = built_in
    unmatched = {key for key in of_text if not matched_sizes(data_dir, *key)}
    # Captions and transcripts are stored under other names or other bounds; a schedule has no shards.
    not_stored = ("image_", "ocr_", "audio_", "languagemodel_multi_wiki_", "languagemodel_en_wiki_lm_")
    assert {key for key in unmatched if not key[0].startswith(not_stored)} == {("parsing_icelandic16k", "targets")}


def test_the_tables_name_only_problems_of_the_registry(built_in):
    _, sizes, _ = built_in
    listed = {
        *(name for names in builtin_problems._PROBLEMS_OF_VOCABULARY.values() for name in names),
        *builtin_problems._INPUT_AND_TARGET_VOCABULARIES,
        *builtin_problems._CHARACTER_LEVEL,
        *builtin_problems._TARGETS_ARE_CLASSES,
    }
    assert listed <= {dataset for dataset, _ in sizes}


@pytest.mark.parametrize("kind", ["subwords", "tokens", "hashed tokens", "bytes"])
def test_the_encoders_of_tensorflow_datasets_agree_on_size_and_text(tmp_path, kind):
    text = import_or_skip("tensorflow_datasets").features.text
    words = ["Hello", "world", "twice"]
    encoder = {
        "subwords": lambda: text.SubwordTextEncoder.build_from_corpus(SENTENCES[::3] * 9, 300),
        "tokens": lambda: text.TokenTextEncoder(words),
        "hashed tokens": lambda: text.TokenTextEncoder(words, oov_buckets=7),
        "bytes": lambda: text.ByteTextEncoder(additional_tokens=["<EOS>"]),
    }[kind]()
    encoder.save_to_file(str(tmp_path / "v"))
    vocabulary = read_vocabulary(str(tmp_path / f"v.{kind.split()[-1]}"))
    assert (vocabulary.size, vocabulary.special.pad) == (encoder.vocab_size, 0)
    for ids in map(encoder.encode, SENTENCES):
        assert vocabulary.decode(ids) == encoder.decode(ids)


def test_a_live_encoder_is_read_as_its_file_is(tmp_path):
    encoders = {
        "vocab.p.64.subwords": text_encoder.SubwordTextEncoder.build_from_generator(SENTENCES[:1] * 9, 64),
        "vocab.p.tokens": text_encoder.TokenTextEncoder(None, vocab_list=["a", "b", "UNK"], replace_oov="UNK"),
    }
    pairs = [(text_encoder.ByteTextEncoder(), byte_vocabulary())]
    for name, encoder in encoders.items():
        encoder.store_to_file(str(tmp_path / name))
        pairs.append((encoder, read_vocabulary(str(tmp_path / name))))
    for encoder, saved in pairs:
        live, ids = vocabulary_of(encoder), range(saved.size)
        assert (live.size, live.special, live.decode(ids)) == (saved.size, saved.special, saved.decode(ids))
    assert vocabulary_of(text_encoder.ClassLabelEncoder(["no", "yes"])).size == 2
