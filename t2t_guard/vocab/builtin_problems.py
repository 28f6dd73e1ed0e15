"""The problems of tensor2tensor 1.15.7 whose vocabularies do not follow the default names.

Each is named by the prefix of its shards. tests/vocab/test_against_t2t.py checks these tables against the registry.
"""

from typing import Optional, Tuple

_PROBLEMS_OF_VOCABULARY = {
    "vocab.chatbot.16384": (
        "dialog_dailydialog16k",
        "dialog_personachat16k",
    ),
    "vocab.chatbot.32768": ("dialog_cornell32k",),
    "vocab.chatbot.65536": (
        "dialog_opensubtitles64k2009",
        "dialog_opensubtitles64k2011",
        "dialog_opensubtitles64k2012",
        "dialog_opensubtitles64k2013",
        "dialog_opensubtitles64k2016",
        "dialog_opensubtitles64k2018",
    ),
    "vocab.endefr.8192": ("parsing_english_ptb8k",),
    "vocab.languagemodel_de_en_fr_ro_wiki64k.64000.subwords": (
        "languagemodel_de_en_fr_ro_wiki64k_fitb_packed1k",
        "multi_nli_text2text_multi64k_packed1k",
        "multi_nli_wiki_lm_multi_vocab64k",
        "squad_multi64k",
        "squad_text2text_multi64k_packed1k",
        "summarize_cnn_dailymail_multi64k_packed1k",
        "summarize_cnn_dailymail_wiki_lm_multi_vocab64k",
        "translate_ende_wmt_multi64k",
        "translate_ende_wmt_multi64k_packed1k",
        "translate_enfr_wmt_multi64k",
        "translate_enfr_wmt_multi64k_packed1k",
        "translate_enro_wmt_multi64k",
        "translate_enro_wmt_multi_small64k",
        "translate_enro_wmt_multi_tiny64k",
        "translate_enro_wmt_multi_tiny64k_packed1k",
    ),
    "vocab.languagemodel_en_wiki32k.32000.subwords": (
        "multi_nli_wiki_lm_shared_vocab",
        "squad",  # As squad_concat_shared_vocab writes it; squad itself uses the default name.
        "stanford_nli_wiki_lm_shared_vocab",
        "summarize_cnn_dailymail_wiki_lm_shared_vocab",
    ),
    "vocab.languagemodel_en_wiki64k.64000.subwords": (
        "languagemodel_en_wiki64k_shorter",
        "multi_nli_wiki_lm_shared_vocab64k",
        "stanford_nli_wiki_lm_shared_vocab64k",
        "summarize_cnn_dailymail_wiki_lm_shared_vocab64k",
        "summarize_frac0p1_cnn_dailymail_wiki_lm_shared_vocab64k",
        "summarize_frac10_cnn_dailymail_wiki_lm_shared_vocab64k",
        "summarize_frac1_cnn_dailymail_wiki_lm_shared_vocab64k",
        "summarize_frac20_cnn_dailymail_wiki_lm_shared_vocab64k",
        "summarize_frac2_cnn_dailymail_wiki_lm_shared_vocab64k",
        "summarize_frac50_cnn_dailymail_wiki_lm_shared_vocab64k",
        "summarize_frac5_cnn_dailymail_wiki_lm_shared_vocab64k",
        "summarize_frac_cnn_dailymail_wiki_lm_shared_vocab64k",
    ),
    "vocab.languagemodel_lm1b32k.32768.subwords": (
        "languagemodel_lm1b32k_packed",
        "multi_nli_shared_vocab",
        "sci_tail_shared_vocab",
        "stanford_nli_shared_vocab",
    ),
    "vocab.languagemodel_lm1b8k.8192.subwords": ("languagemodel_lm1b8k_packed",),
    "vocab.lmptb.10000": ("languagemodel_ptb10k",),
    "vocab.translate_ende_wmt32k.32768.subwords": (
        "translate_ende2018_wmt32k",
        "translate_ende_pc32k",
        "translate_ende_pc_clean32k",
        "translate_ende_wmt32k_packed",
        "translate_ende_wmt_clean32k",
        "translate_ende_wmt_clean_pc32k",
        "translate_ende_wmt_clean_pc_clean32k",
        "translate_ende_wmt_pc32k",
        "translate_ende_wmt_pc_clean32k",
    ),
    "vocab.translate_ende_wmt8k.8192.subwords": ("translate_ende_wmt8k_packed",),
    "vocab.translate_enes_wmt32k.32768.subwords": (
        "translate_enes_wmt32k_packed",
        "translate_enes_wmt_clean32k",
    ),
    "vocab.translate_enes_wmt8k.8192.subwords": ("translate_enes_wmt8k_packed",),
    "vocab.translate_enfr_wmt32k.32768.subwords": (
        "translate_enfr_wmt32k_packed",
        "translate_enfr_wmt32k_with_backtranslate_en",
        "translate_enfr_wmt32k_with_backtranslate_fr",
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
    "cola_characters",
    "enwik8_l65k",
    "languagemodel_lm1b_characters",
    "languagemodel_lm1b_characters_packed",
    "languagemodel_ptb_characters",
    "languagemodel_wikitext103_characters",
    "msr_paraphrase_corpus_characters",
    "multi_nli_characters",
    "paraphrase_generation_ms_coco_problem1d_characters",
    "paraphrase_generation_ms_coco_problem2d_characters",
    "question_nli_characters",
    "quora_question_pairs_characters",
    "rte_characters",
    "sci_tail_characters",
    "sentiment_imdb_characters",
    "sentiment_sst_binary_characters",
    "sentiment_yelp_full_characters",
    "sentiment_yelp_polarity_characters",
    "stanford_nli_characters",
    "style_transfer_modern_to_shakespeare_characters",
    "style_transfer_shakespeare_to_modern_characters",
    "translate_encs_wmt_characters",
    "translate_ende_wmt_characters",
    "translate_enes_wmt_characters",
    "translate_enet_wmt_characters",
    "translate_enfr_wmt_characters",
    "translate_enfr_wmt_small_characters",
    "translate_enmk_setimes_characters",
    "translate_enro_wmt_characters",
    "winograd_nli_characters",
}

_TARGETS_ARE_CLASSES = {
    "cola",
    "cola_characters",
    "msr_paraphrase_corpus",
    "msr_paraphrase_corpus_characters",
    "multi_nli",
    "multi_nli_characters",
    "multi_nli_shared_vocab",
    "multi_nli_wiki_lm_multi_vocab64k",
    "multi_nli_wiki_lm_shared_vocab",
    "multi_nli_wiki_lm_shared_vocab64k",
    "question_nli",
    "question_nli_characters",
    "quora_question_pairs",
    "quora_question_pairs_characters",
    "rte",
    "rte_characters",
    "sci_tail",
    "sci_tail_characters",
    "sci_tail_shared_vocab",
    "sentiment_imdb",
    "sentiment_imdb_characters",
    "sentiment_sst_binary",
    "sentiment_sst_binary_characters",
    "sentiment_yelp_full",
    "sentiment_yelp_full_characters",
    "sentiment_yelp_polarity",
    "sentiment_yelp_polarity_characters",
    "stanford_nli",
    "stanford_nli_characters",
    "stanford_nli_shared_vocab",
    "stanford_nli_wiki_lm_shared_vocab",
    "stanford_nli_wiki_lm_shared_vocab64k",
    "sva_number_prediction",
    "winograd_nli",
    "winograd_nli_characters",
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
