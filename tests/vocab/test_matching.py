import pytest

from t2t_guard.vocab import Match, find_vocabulary

ENDE = "vocab.translate_ende_wmt32k.32768.subwords"


@pytest.mark.parametrize("name", ["vocab.poems.8192.subwords", "vocab.poems.tokens"])
@pytest.mark.parametrize("feature", ["inputs", "targets", "context"])
def test_a_default_name_matches_the_text_features(name, feature):
    assert find_vocabulary("poems", feature, [name, ENDE]) == Match((name,), False, (ENDE,))


@pytest.mark.parametrize("feature", ["labels", "input_ids", "targets_position"])
def test_a_default_name_is_only_offered_to_other_features(feature):
    assert find_vocabulary("poems", feature, ["vocab.poems.tokens"]) == Match(offers=("vocab.poems.tokens",))


@pytest.mark.parametrize(
    ("dataset", "name"),
    [
        ("poems", "vocab.poems_long.8192.subwords"),
        ("poems_long", "vocab.poems.8192.subwords"),
        ("poems", "vocab.poems.v2.8192.subwords"),
        ("poems", "vocab.poems.8192.subwords.bak"),
        ("poems", "vocab.poems.8192.subwords.en"),
        ("po.ms", "vocab.poems.8192.subwords"),
        ("poems (1", "vocab.txt"),
    ],
)
def test_a_near_miss_is_offered_and_never_taken(dataset, name):
    assert find_vocabulary(dataset, "inputs", [name]) == Match(offers=(name,))


@pytest.mark.parametrize(
    ("dataset", "names"),
    [
        ("p", ["vocab.p.32768.subwords", "vocab.p.8192.subwords"]),
        ("p", ["vocab.p.8192.subwords", "vocab.p.tokens"]),
        ("p", ["vocab.p.8192.subwords", "vocab.p.8192.subwords.tgt"]),
        ("translate_zhen", ["vocab.translate_zhen.8.subwords.en", "vocab.translate_zhen.8.subwords.zh"]),
        ("translate_ende_wmt32k_packed", [ENDE, "vocab.translate_ende_wmt32k_packed.32768.subwords"]),
    ],
)
def test_vocabularies_that_match_equally_are_all_returned(dataset, names):
    assert sorted(find_vocabulary(dataset, "targets", names).files) == names


def test_an_english_chinese_problem_has_a_vocabulary_for_each_side():
    english, chinese = names = [f"vocab.translate_enzh_mine.8.subwords.{side}" for side in ("en", "zh")]
    assert find_vocabulary("translate_enzh_mine", "inputs", names).files == (english,)
    assert find_vocabulary("translate_enzh_mine", "targets", names).files == (chinese,)
    assert find_vocabulary("translate_enzh_mine", "targets", [english]).files == ()


def test_a_built_in_problem_borrows_a_vocabulary_only_when_it_is_there():
    assert find_vocabulary("translate_ende_wmt32k_packed", "inputs", {ENDE}).files == (ENDE,)
    assert find_vocabulary("translate_ende_wmt32k_packed", "inputs", set()) == Match()


def test_class_labels_get_neither_a_vocabulary_nor_bytes_nor_an_offer():
    assert find_vocabulary("sentiment_imdb", "targets", ["vocab.sentiment_imdb.8192.subwords"]) == Match()
    assert find_vocabulary("sentiment_imdb_characters", "targets", []) == Match()
    assert find_vocabulary("sentiment_imdb_characters", "inputs", []) == Match(is_bytes=True)


def test_a_name_alone_does_not_make_a_problem_character_level():
    assert find_vocabulary("poems_characters", "inputs", []) == Match()


def test_offers_put_the_closest_name_first_and_leave_out_what_is_no_vocabulary():
    offers = (ENDE, "vocab.translate_enfr.8.subwords", "tokenizer.json", "spiece.model", "config.json")
    others = ["shared_vocab-train-00000-of-00001", "manifest.shared_vocab.json", "model.ckpt", "._vocab.txt"]
    assert find_vocabulary("translate_ende_mine", "inputs", {*offers, *others}) == Match(offers=offers)


def test_many_datasets_in_one_folder_read_its_names_once():
    class Names(tuple):
        passes = 0

        def __iter__(self):
            self.passes += 1
            return super().__iter__()

    names = Names(f"vocab.p{n}.8.subwords" for n in range(400))
    matches = [find_vocabulary(f"p{n}", "inputs", names) for n in range(400)]
    assert names.passes == 1
    assert [match.files for match in matches] == [(name,) for name in names]
    assert {len(match.offers) for match in matches} == {5}
    assert len(find_vocabulary("", "", names).offers) == 400


def test_a_list_of_names_may_change_between_calls():
    names = []
    assert find_vocabulary("p", "inputs", names) == Match()
    names.append("vocab.p.tokens")
    assert find_vocabulary("p", "inputs", names).files == ("vocab.p.tokens",)


def test_fairseqs_dictionaries_and_tiktoken_files_are_offered():
    names = ("dict.de.txt", "dict.txt", "o200k.tiktoken")
    assert find_vocabulary("train", "tokens", (*names, "predict.txt")).offers == names
