"""transformers' collators and TRL's trainers. They are judged here, where their models are live."""

from random import Random
from typing import Any, Dict, Iterator, List

import torch
import transformers as tr
import trl
from datasets import Dataset

from benchmarks.evaluation.recipes.judge import Trial, judge
from benchmarks.evaluation.recipes.recipe import Job, Recipe, Row, rows_of, serve
from t2t_guard import audit

_HUB_NAMES = {
    "gpt2": "openai-community/gpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "bert-uncased": "google-bert/bert-base-uncased",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "t5": "google-t5/t5-small",
    "bart": "facebook/bart-large-cnn",
    "whisper": "openai/whisper-tiny",
}
_SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
_SEQ2SEQ_SIZES = {
    "d_model": 8,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
}
_TEMPLATE = (
    "{% for m in messages %}{{ m.role }}:\n{{ m.content }}{{ eos_token }}\n{% endfor %}"
    "{{ 'assistant:\n' if add_generation_prompt }}"
)


class Maker:
    def __init__(self, name: str, job: Job) -> None:
        self.name, self.texts, self.others, self.folder = name, job["texts"], job["others"], job["folder"]
        self.tokenizer = tr.AutoTokenizer.from_pretrained(_HUB_NAMES[name])
        if name == "gpt2":
            self.tokenizer.add_special_tokens({"pad_token": "<pad>"})
            self.tokenizer.chat_template = _TEMPLATE
        if name == "smollm2":
            self.tokenizer.pad_token = "<|endoftext|>"
        self.ids = {"vocab_size": len(self.tokenizer), "pad_token_id": self.tokenizer.pad_token_id}

    def recipe(self, name: str, model: Any, rows: List[Row], collate: Any = None, **traits: Any) -> Recipe:
        tokenizer, size = self.tokenizer, 1 if traits.pop("one_by_one", False) else 8
        eos = tokenizer.sep_token_id if tokenizer.eos_token_id is None else tokenizer.eos_token_id
        is_real = self.name not in ("gpt2", "smollm2", "whisper")  # Theirs is the pad token or the EOS.
        special = {"eos": eos, "pad": tokenizer.pad_token_id, "unknown": tokenizer.unk_token_id if is_real else None}
        starts = range(0, len(rows) - size + 1, size)
        batches = [rows_of(collate(rows[at : at + size])) for at in starts] if collate else [rows]
        return Recipe(
            name, self.name, batches, special, {"tokenizer": tokenizer, "model": model}, bool(collate), **traits
        )

    def causal(self) -> Iterator[Recipe]:
        tokenizer, model = self.tokenizer, self.llama()
        documents = [dict(tokenizer(text + tokenizer.eos_token)) for text in self.texts]
        collator = tr.DataCollatorForLanguageModeling(tokenizer, mlm=False)
        yield self.recipe("causal LM", model, documents, collator, labels="labels")
        stream = [id_ for row in documents for id_ in row["input_ids"]]
        windows = [
            dict.fromkeys(("input_ids", "labels"), stream[at : at + 64]) for at in range(0, len(stream) - 64, 64)
        ]
        yield self.recipe("windows", model, windows, tr.default_data_collator, labels="labels", is_packed=True)

        def turns(role: str, texts: List[str]) -> List[Any]:
            return [[{"role": role, "content": text}] for text in texts]

        prompts, answers = turns("user", [text[:60] for text in self.others]), turns("assistant", self.texts)
        chats, completions = (
            {"messages": list(map(list.__add__, prompts, answers))},
            {"prompt": prompts, "completion": answers},
        )
        yield self.trained("SFT", "on chats", chats, labels="labels")
        yield self.trained("SFT", "on completions", completions, labels="labels")
        for strategy in ("bfd", "wrapped"):
            packing = {"packing": True, "packing_strategy": strategy, "max_length": 384}
            yield self.trained("SFT", f"packed ({strategy})", completions, packing, labels="labels", is_packed=True)
        pairs = {"prompt": prompts, "chosen": answers, "rejected": answers[::-1]}
        yield self.trained("DPO", "batches", pairs, loss_mask="completion_mask")
        yield self.trained("DPO", "dataset", pairs, text="chosen_ids")

    def llama(self) -> Any:
        return tr.LlamaForCausalLM(tr.LlamaConfig(**_SIZES, **self.ids))

    def trained(self, kind: str, name: str, columns: Dict[str, Any], more: Any = None, **traits: Any) -> Recipe:
        arguments = getattr(trl, f"{kind}Config")(self.folder, use_cpu=True, bf16=False, report_to=[], **more or {})
        trainer = getattr(trl, f"{kind}Trainer")(
            self.llama(),
            args=arguments,
            train_dataset=Dataset.from_dict(columns),
            processing_class=self.tokenizer,
            **({"ref_model": self.llama()} if kind == "DPO" else {}),
        )
        rows = [{key: value for key, value in row.items() if key not in columns} for row in trainer.train_dataset]
        collate = None if name == "dataset" else trainer.data_collator
        return self.recipe(f"TRL's {kind}, {name}", trainer.model, rows, collate, **traits)

    def encoder(self) -> Iterator[Recipe]:
        tokenizer, random = self.tokenizer, Random(0)
        config = tr.BertConfig(**_SIZES, **self.ids, num_labels=9)
        rows = [dict(tokenizer(text, truncation=True, max_length=128)) for text in self.texts]
        collator = tr.DataCollatorForLanguageModeling(tokenizer, seed=0)
        yield self.recipe("masked LM", tr.BertForMaskedLM(config), rows, collator, labels="labels", is_written=False)
        tagged = []
        for encoded in (tokenizer(text.split(), is_split_into_words=True) for text in self.texts):
            words = encoded.word_ids()
            labels = [
                -100 if word in (None, last) else random.randrange(9) for word, last in zip(words, [None, *words])
            ]
            tagged.append({**encoded, "labels": labels})
        model, collator = tr.BertForTokenClassification(config), tr.DataCollatorForTokenClassification(tokenizer)
        yield self.recipe("tagging", model, tagged, collator, labels="labels", is_written=False)
        questions = [text[:30] for text in self.others]
        windows = {"max_length": 64, "stride": 16, "return_overflowing_tokens": True, "padding": "max_length"}
        encoded, spans = tokenizer(questions, self.texts, truncation="only_second", **windows), []
        for row in range(len(encoded["input_ids"])):  # The answer is the characters 40 to 60, or else the first token.
            ends = [encoded.char_to_token(row, place, 1) for place in (40, 60)]
            start, end = (0, 0) if None in ends else ends
            own = {name: encoded[name][row] for name in tokenizer.model_input_names}
            spans.append({**own, "start_positions": start, "end_positions": end})
        model = tr.BertForQuestionAnswering(tr.BertConfig(**_SIZES, **self.ids))
        yield self.recipe("SQuAD", model, spans, tr.default_data_collator, is_written=False)

    def seq2seq(self) -> Iterator[Recipe]:
        if self.name == "t5":
            sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0}
            model = tr.T5ForConditionalGeneration(tr.T5Config(**sizes, **self.ids))
        else:
            model = tr.BartForConditionalGeneration(tr.BartConfig(**_SEQ2SEQ_SIZES, **self.ids))
        rows = [dict(self.tokenizer(source, text_target=text)) for source, text in zip(self.others, self.texts)]
        collator = tr.DataCollatorForSeq2Seq(self.tokenizer, model)
        yield self.recipe("translation", model, rows, collator, text="labels", decoder="decoder_input_ids")
        yield self.recipe("translation, stored", model, rows, text="labels")

    def speech(self) -> Iterator[Recipe]:
        self.tokenizer.set_prefix_tokens("english", "transcribe")

        def collate(rows: List[Row]) -> Any:
            padded = self.tokenizer.pad(rows, return_tensors="pt")
            labels = padded["input_ids"].masked_fill(padded["attention_mask"] == 0, -100)
            return {"input_features": torch.full((len(rows), 4), 0.5), "labels": labels[:, 1:]}

        model = tr.WhisperForConditionalGeneration(tr.WhisperConfig(**_SEQ2SEQ_SIZES))
        yield self.recipe("Whisper", model, [dict(self.tokenizer(text)) for text in self.texts], collate, text="labels")

    def sampled(self) -> Iterator[Recipe]:
        """A model's own samples need not be split as its tokenizer would."""
        model = tr.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")

        def continued(texts: List[str], count: int) -> List[List[int]]:
            prompts = torch.tensor([ids[:8] for ids in self.tokenizer(texts)["input_ids"] if len(ids) >= 8][:count])
            return model.generate(prompts, do_sample=True, top_k=0, max_new_tokens=96, min_new_tokens=96).tolist()

        ids, of_german = continued(self.texts, 48), continued(self.others, 24)  # It knows little German.
        shapes = {
            "rollouts": [{"prompt_ids": row[:8], "completion_ids": row[8:]} for row in ids],
            "sampled text": [{"input_ids": row} for row in ids],
            "sampled German": [{"input_ids": row} for row in of_german],
        }
        for name, rows in shapes.items():
            yield self.recipe(name, None, rows, text=[*rows[0]][-1], is_packed=True)


def _with_blank_rows(recipe: Recipe) -> Trial:
    """The row of a chat's EOS is zero, and frozen as under LoRA."""
    model = recipe.settings["model"].requires_grad_(False)
    model.get_input_embeddings().weight[recipe.special["eos"]] = 0
    report = audit([row for batch in recipe.batches for row in batch], **recipe.settings)
    return Trial(recipe.name, recipe.tokenizer, "blank frozen rows", "untrained_tokens" in report.counts, [])


def trials(job: Job) -> Iterator[Trial]:
    plan = {
        Maker.causal: ("gpt2", "smollm2"),
        Maker.encoder: ("bert-uncased", "mpnet"),
        Maker.seq2seq: ("t5", "bart"),
        Maker.speech: ("whisper",),
        Maker.sampled: ("gpt2",),
    }
    for make, name in ((make, name) for make, names in plan.items() for name in names):
        tr.set_seed(0)
        for recipe in make(Maker(name, job)):
            yield from judge(recipe)
            if recipe.name.startswith("TRL"):
                yield _with_blank_rows(recipe)


if __name__ == "__main__":
    serve(trials)
