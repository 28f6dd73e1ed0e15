"""tensor2tensor's problems, as their own generators write them."""

import os
from typing import Any, Iterator

from benchmarks.evaluation.recipes.recipe import Job, Recipe, serve
from t2t_guard import prepare_t2t


def recipes(job: Job) -> Iterator[Recipe]:
    prepare_t2t()
    import tensorflow as tf
    from tensor2tensor.data_generators import problem, text_problems

    class Translation(text_problems.Text2TextProblem):
        vocab_filename, is_generate_per_split = "vocab.subwords", True
        dataset_splits = ({"split": problem.DatasetSplit.TRAIN, "shards": 1},)

        def generate_samples(self, *_: Any) -> Any:
            return ({"inputs": source, "targets": target} for source, target in zip(job["texts"], job["others"]))

    class LanguageModel(Translation, text_problems.Text2SelfProblem):
        def generate_samples(self, *_: Any) -> Any:
            return ({"targets": text} for text in job["texts"])

    kinds = {"translation": Translation, "language model": LanguageModel}
    for tokenizer in (name for name in ("wmt", "subwords") if name in job["tokenizers"]):
        for name, kind, length in ((n, k, length) for n, k in kinds.items() for length in (None, 256, 48)):
            if length == 48 and kind is Translation:  # Only a language model's long texts are chopped.
                continue
            folder = os.path.join(job["folder"], f"t2t-{tokenizer}-{name}-{length}")
            os.makedirs(folder)
            tf.io.gfile.copy(job["tokenizers"][tokenizer], os.path.join(folder, Translation.vocab_filename))
            type("Made", (kind,), {"name": "made", "packed_length": length})().generate_data(folder, folder)
            examples = map(
                tf.train.Example.FromString, tf.compat.v1.io.tf_record_iterator(f"{folder}/made-train-00000-of-00001")
            )
            rows = [{key: list(one.int64_list.value) for key, one in e.features.feature.items()} for e in examples]
            title = f"tensor2tensor's {name}" + (f", packed to {length}" if length else "")
            settings = {"vocab_file": job["tokenizers"][tokenizer]}
            yield Recipe(
                title, tokenizer, [rows], {"pad": 0, "eos": 1}, settings, text="targets", is_packed=bool(length)
            )


if __name__ == "__main__":
    serve(recipes)
