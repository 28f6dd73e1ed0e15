"""The problems of tensor2tensor 1.15.7 whose vocabularies do not follow the default names.

Each is named by the prefix of its shards. tests/vocab/test_against_t2t.py checks these tables against the registry.
"""

from typing import Optional, Tuple

_ENTAILMENT = ("multi_nli", "stanford_nli")
_NEWS = "summarize_cnn_dailymail"
_NEWS_FRACTIONS = [f"summarize_frac{percent}_cnn_dailymail" for percent in ("", "0p1", 1, 2, 5, 10, 20, 50)]
# Each of these classifies text, and has a character-level twin.
_CLASSIFIERS = (
    *("cola", "msr_paraphrase_corpus", "quora_question_pairs"),
    *(*_ENTAILMENT, "question_nli", "rte", "sci_tail", "winograd_nli"),
    *(f"sentiment_{corpus}" for corpus in ("imdb", "sst_binary", "yelp_full", "yelp_polarity")),
)

_PROBLEMS_OF_VOCABULARY = {
    "vocab.chatbot.16384": ("dialog_dailydialog16k", "dialog_personachat16k"),
    "vocab.chatbot.32768": ("dialog_cornell32k",),
    "vocab.chatbot.65536": [f"dialog_opensubtitles64k{year}" for year in (2009, 2011, 2012, 2013, 2016, 2018)],
    "vocab.endefr.8192": ("parsing_english_ptb8k",),
    "vocab.languagemodel_de_en_fr_ro_wiki64k.64000.subwords": (
        "languagemodel_de_en_fr_ro_wiki64k_fitb_packed1k",
        *(f"{name}_multi64k_packed1k" for name in ("multi_nli_text2text", "squad_text2text", _NEWS)),
        *(f"{name}_wiki_lm_multi_vocab64k" for name in ("multi_nli", _NEWS)),
        *(f"translate_{pair}_wmt_multi64k{packing}" for pair in ("ende", "enfr") for packing in ("", "_packed1k")),
        *(f"translate_enro_wmt_multi{size}" for size in ("64k", "_small64k", "_tiny64k", "_tiny64k_packed1k")),
        "squad_multi64k",
    ),
    "vocab.languagemodel_en_wiki32k.32000.subwords": (
        *(f"{name}_wiki_lm_shared_vocab" for name in (*_ENTAILMENT, _NEWS)),
        "squad",  # As squad_concat_shared_vocab writes it; squad itself uses the default name.
    ),
    "vocab.languagemodel_en_wiki64k.64000.subwords": (
        "languagemodel_en_wiki64k_shorter",
        *(f"{name}_wiki_lm_shared_vocab64k" for name in (*_ENTAILMENT, _NEWS, *_NEWS_FRACTIONS)),
    ),
    "vocab.languagemodel_lm1b32k.32768.subwords": (
        "languagemodel_lm1b32k_packed",
        *(f"{name}_shared_vocab" for name in (*_ENTAILMENT, "sci_tail")),
    ),
    "vocab.languagemodel_lm1b8k.8192.subwords": ("languagemodel_lm1b8k_packed",),
    "vocab.lmptb.10000": ("languagemodel_ptb10k",),
    "vocab.translate_ende_wmt32k.32768.subwords": (
        "translate_ende2018_wmt32k",
        "translate_ende_wmt32k_packed",
        *(f"translate_ende_{corpus}32k" for corpus in ("pc", "pc_clean", "wmt_clean")),
        *(f"translate_ende_{wmt}_{crawl}32k" for wmt in ("wmt", "wmt_clean") for crawl in ("pc", "pc_clean")),
    ),
    "vocab.translate_ende_wmt8k.8192.subwords": ("translate_ende_wmt8k_packed",),
    "vocab.translate_enes_wmt32k.32768.subwords": ("translate_enes_wmt32k_packed", "translate_enes_wmt_clean32k"),
    "vocab.translate_enes_wmt8k.8192.subwords": ("translate_enes_wmt8k_packed",),
    "vocab.translate_enfr_wmt32k.32768.subwords": (
        "translate_enfr_wmt32k_packed",
        *(f"translate_enfr_wmt32k_with_backtranslate_{language}" for language in ("en", "fr")),
    ),
    "vocab.wikisum_commoncrawl.32768": ("wikisum_commoncrawl",),
    "vocab.wikisum_web.32768": ("wikisum_web",),
    "vocab.wnli.8192": ("winograd_nli",),
}

_INPUT_AND_TARGET_VOCABULARIES = {
    "parsing_english_ptb16k": ("wsj_source.vocab.512", "wsj_target.vocab.16384"),
    # Its targets' table has 256 rows, whatever their vocabulary holds.
    "parsing_icelandic16k": ("ice_source.tokens.vocab.16384", None),
    "programming_desc2code_cpp": ("vocab.endefr.32768", "vocab.cpp.4096"),
    "programming_desc2code_py": ("vocab.endefr.32768", "vocab.py.4096"),
}

_CHARACTER_LEVEL = {
    "algorithmic_math_deepmind_all",
    "algorithmic_math_two_variables",
    "enwik8_l65k",
    "languagemodel_lm1b_characters_packed",
    *(f"{name}_characters" for name in _CLASSIFIERS),
    *(f"languagemodel_{corpus}_characters" for corpus in ("lm1b", "ptb", "wikitext103")),
    *(f"paraphrase_generation_ms_coco_problem{rank}_characters" for rank in ("1d", "2d")),
    *(f"style_transfer_{way}_characters" for way in ("modern_to_shakespeare", "shakespeare_to_modern")),
    *(f"translate_{pair}_wmt_characters" for pair in ("encs", "ende", "enes", "enet", "enfr", "enro")),
    "translate_enfr_wmt_small_characters",
    "translate_enmk_setimes_characters",
}

_TARGETS_ARE_CLASSES = {
    *(name + level for name in _CLASSIFIERS for level in ("", "_characters")),
    *(f"{name}_shared_vocab" for name in (*_ENTAILMENT, "sci_tail")),
    *(f"{name}_wiki_lm_shared_vocab{size}" for name in _ENTAILMENT for size in ("", "64k")),
    "multi_nli_wiki_lm_multi_vocab64k",
    "sva_number_prediction",
}
_REAL_VALUED = {
    "genomics_expression_cage10": ("targets",),
    "genomics_expression_gm12878": ("targets",),
    "genomics_expression_l262k": ("targets",),
    "timeseries_synthetic_data_series10_samples100k": ("inputs", "targets"),
    "timeseries_toy_problem": ("inputs", "targets"),
    "timeseries_toy_problem_no_inputs": ("inputs", "targets"),
}


def real_valued_features(dataset: str) -> Tuple[str, ...]:
    """Those that are named like id features, but rightly hold floats."""
    return _REAL_VALUED.get(dataset, ())


def vocabulary_name(dataset: str, feature: str) -> Optional[str]:
    """The file of a text feature, where the problem does not use the default name."""
    if dataset in _INPUT_AND_TARGET_VOCABULARIES:
        inputs, targets = _INPUT_AND_TARGET_VOCABULARIES[dataset]
        return {"inputs": inputs, "targets": targets}.get(feature)
    return next((name for name, problems in _PROBLEMS_OF_VOCABULARY.items() if dataset in problems), None)


def is_character_level(dataset: str, feature: str) -> bool:
    return dataset in _CHARACTER_LEVEL and feature in ("inputs", "targets")


def has_no_vocabulary(dataset: str, feature: str) -> bool:
    return dataset in _TARGETS_ARE_CLASSES and feature == "targets"
