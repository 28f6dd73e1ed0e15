import random

from t2t_guard.auditor.checks.sampled import Feature, Record, Sample, check_sample
from t2t_guard.vocab import read_vocabulary


def signs(folder, records, vocabulary, t2t=False):
    vocabulary = read_vocabulary(str(vocabulary))
    features = []
    for name in records[0]:
        role = "label" if "label" in name else "mask" if "_mask" in name or "segmentation" in name else "token"
        rows = [record[name] for record in records]
        mask = {"input_ids": "attention_mask"}.get(name, name + "_segmentation")
        features.append(
            Feature(name, role, vocabulary, vocabulary.special, mask, max(map(max, rows)), max(map(len, rows)))
        )
    outcome = check_sample(Sample([Record(record) for record in records], features, is_t2t=t2t))
    return {sign.kind: sign for sign in outcome.signs}


def word_list(path, reserved, size=100):
    path.write_text("".join(f"{word}\n" for word in [*reserved, *(f"w{n}" for n in range(len(reserved), size))]))
    return path


def sentences(count=40, low=10, high=100, seed=0):
    generator = random.Random(seed)
    return [generator.choices(range(low, high), k=generator.randrange(4, 16)) for _ in range(count)]
