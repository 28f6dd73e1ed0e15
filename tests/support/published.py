"""Published tokenizers, from the Hugging Face Hub."""

import functools
import shutil

from tests.support.installed import import_or_skip


def published_file(model, name, folder):
    """A copy, so that whatever else the hub's cache holds does not lie beside it."""
    return str(shutil.copyfile(import_or_skip("huggingface_hub").hf_hub_download(model, name), folder / name))


@functools.lru_cache(maxsize=None)
def encoder(model):
    """The library's own ids for a text, with no special tokens added."""
    path = import_or_skip("huggingface_hub").hf_hub_download(model, "tokenizer.json")
    tokenizer = import_or_skip("tokenizers").Tokenizer.from_file(path)
    if hasattr(tokenizer, "compile"):
        tokenizer.padding = tokenizer.truncation = None
        tokenizer = tokenizer.compile()
    else:
        tokenizer.no_padding()
        tokenizer.no_truncation()
    return lambda text: list(tokenizer.encode(text, add_special_tokens=False).ids)
