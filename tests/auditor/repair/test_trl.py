"""A leak that is planted in good data and then repaired gives TRL's trainer the loss of the good data."""

import pytest

from t2t_guard import audit

trl, datasets = pytest.importorskip("trl"), pytest.importorskip("datasets")
EOS = 1
GOOD = [[*range(5 + n, 8 + 2 * n), EOS] for n in range(6)]


def planted(ids, layout):
    at, run = {"after": len(ids), "before": len(ids) - 1}[layout], 12 - len(ids)
    columns = {"input_ids": (ids, -1), "attention_mask": ([1] * len(ids), 0), "labels": (ids, -100)}
    return {name: [*values[:at], *[blank] * run, *values[at:]] for name, (values, blank) in columns.items()}


def test_the_loss_is_that_of_the_good_data(tmp_path):
    import tokenizers
    import transformers

    words = tokenizers.models.WordLevel({f"w{id_}": id_ for id_ in range(32)}, "w0")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(words), eos_token="w1", pad_token="w1"
    )
    transformers.set_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.LlamaConfig(vocab_size=32, initializer_range=0.5, **sizes)

    def loss_of(dataset):
        transformers.set_seed(0)
        settings = {"max_steps": 1, "per_device_train_batch_size": 6, "save_strategy": "no", "report_to": "none"}
        args = trl.SFTConfig(str(tmp_path / "run"), use_cpu=True, bf16=False, gradient_checkpointing=False, **settings)
        model = transformers.LlamaForCausalLM(config)
        return trl.SFTTrainer(model, args, train_dataset=dataset, processing_class=tokenizer).train().training_loss

    def repaired(name, rows, mode):
        datasets.Dataset.from_list(rows).save_to_disk(tmp_path / name)
        flags = {"vocab_size": 32, "pad_id": EOS, "eos_id": EOS, "repair_mode": mode}
        assert audit(tmp_path / name, repair_dir=tmp_path / f"{name}-copy", **flags).repair.mended == len(rows)
        return datasets.load_from_disk(tmp_path / f"{name}-copy")

    bare = [{"input_ids": planted(ids, "after")["input_ids"]} for ids in GOOD]
    copies = [repaired("bare", bare, "strip")] + [
        repaired(layout + mode, [planted(ids, layout) for ids in GOOD], mode)
        for layout in ("after", "before")
        for mode in ("pad", "strip")
    ]
    good = loss_of(datasets.Dataset.from_dict({"input_ids": GOOD}))
    assert list(map(loss_of, copies)) == pytest.approx([good] * 5, rel=1e-5)
    # Bare ids padded with the EOS, which a repair refuses to write.
    padded = [[EOS if id_ < 0 else id_ for id_ in row["input_ids"]] for row in bare]
    assert loss_of(datasets.Dataset.from_dict({"input_ids": padded})) != pytest.approx(good, rel=1e-3)
