from random import Random

import tokenizers
import torch
import transformers

WORDS = [first + second for first in ("ba", "ko", "mi", "tu", "ne", "ra", "so", "li") for second in "dglmnprstvz"]
TEMPLATE = (
    "{% for m in messages %}{{ m.role }} {{ m.content }} <eos> {% endfor %}"
    "{% if add_generation_prompt %}assistant {% endif %}"
)


def make_tokenizer(pad="<pad>"):
    tokens = ["<pad>", "<eos>", "<unk>", "user", "assistant", *WORDS]
    tokens += [f"rare{number}" for number in range(len(tokens), 100)]
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(dict(zip(tokens, range(100))), "<unk>"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        eos_token="<eos>",
        unk_token="<unk>",
        pad_token=pad,
        chat_template=TEMPLATE,
        model_input_names=["input_ids", "attention_mask"],
    )


def llama(kind=transformers.LlamaForCausalLM, **settings):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    ids = {"vocab_size": 100, "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": None}
    return kind(transformers.LlamaConfig(**{**sizes, **ids, "attention_dropout": 0.1, **settings}))


def texts(count, seed=0):
    random = Random(seed)
    return [" ".join(random.choices(WORDS, k=random.randrange(4, 14))) for _ in range(count)]


def turns(role, count, seed):
    return [[{"role": role, "content": text}] for text in texts(count, seed)]
