"""SeqIO's feature converters, and what its caches hold."""

import os
from typing import Iterator

import sentencepiece
import seqio
import tensorflow as tf

from benchmarks.evaluation.recipes.recipe import Job, Recipe, rows_of, serve

_SPECIAL = {"pad": 0, "eos": 1, "unknown": 2}
_LENGTHS = {"inputs": 256, "targets": 256}
_CONVERTERS = {
    "encoder-decoder": seqio.EncDecFeatureConverter,
    "LM": seqio.LMFeatureConverter,
    "prefix LM": seqio.PrefixLMFeatureConverter,
}


def recipes(job: Job) -> Iterator[Recipe]:
    own = os.path.join(job["folder"], "seqio")
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(job["texts"] + job["others"]), model_prefix=own, vocab_size=1500, minloglevel=2, **ids
    )
    models = {"t5": os.path.join(os.path.dirname(job["tokenizers"]["t5"]), "spiece.model"), "seqio": own + ".model"}
    for tokenizer, path in models.items():
        features = dict.fromkeys(_LENGTHS, seqio.Feature(seqio.SentencePieceVocabulary(path)))
        texts = tf.data.Dataset.from_tensor_slices({"inputs": job["others"], "targets": job["texts"]})
        cached = seqio.preprocessors.tokenize(texts, features)
        rows = [
            {name: one.decode() if isinstance(one, bytes) else one.tolist() for name, one in row.items()}
            for row in cached.as_numpy_iterator()
        ]
        yield Recipe("SeqIO's cache", tokenizer, [rows], _SPECIAL, {"vocab_file": path}, text="targets")
        ended = seqio.preprocessors.append_eos_after_trim(cached, features, _LENGTHS)
        for name, converter, pack in ((n, c, pack) for n, c in _CONVERTERS.items() for pack in (False, True)):
            lengths = {feature: _LENGTHS[feature] for feature in converter.TASK_FEATURES}
            own_features = ended.map(lambda row, names=tuple(lengths): {one: row[one] for one in names})
            batches = converter(pack=pack)(own_features, lengths).batch(8).as_numpy_iterator()
            yield Recipe(
                f"SeqIO's {name}{', packed' * pack}",
                tokenizer,
                list(map(rows_of, batches)),
                _SPECIAL,
                {"vocab_file": path},
                is_collated=True,
                text="decoder_target_tokens",
                loss_mask="decoder_loss_weights",
                decoder="decoder_input_tokens",
                is_packed=pack,
            )


if __name__ == "__main__":
    serve(recipes)
