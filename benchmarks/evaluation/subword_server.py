"""tensor2tensor's own SubwordTextEncoder, for a Python that lacks it: one JSON request and reply on each line."""

import functools
import json
import sys
from collections import Counter
from itertools import chain

from t2t_guard import prepare_t2t

_MIN_COUNT = 4


def main() -> None:
    prepare_t2t()
    from tensor2tensor.data_generators import tokenizer
    from tensor2tensor.data_generators.text_encoder import SubwordTextEncoder

    load = functools.lru_cache(maxsize=None)(SubwordTextEncoder)
    for line in sys.stdin:
        request = json.loads(line)
        if "corpus" in request:
            encoder = SubwordTextEncoder()
            encoder.build_from_token_counts(Counter(chain(*map(tokenizer.encode, request["corpus"]))), _MIN_COUNT)
            encoder.store_to_file(request["path"])
        print(json.dumps(load(request["path"]).encode(request.get("text", ""))), flush=True)


if __name__ == "__main__":
    main()
