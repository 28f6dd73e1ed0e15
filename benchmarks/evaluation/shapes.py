"""The shapes that good data takes. Each gives records, or None where the tokenizer lacks what it needs."""

from itertools import chain
from random import Random
from typing import Callable, Dict, List, Optional, Sequence

from benchmarks.evaluation.writers import Ids, Writer

Record = Dict[str, Ids]
Records = Optional[List[Record]]
Texts = Sequence[str]
_IGNORED = -100
_LENGTH = 128


def _framed(writer: Writer, ids: Ids) -> Ids:
    return [*([] if writer.bos is None else [writer.bos]), *ids[: _LENGTH - 2], writer.eos]


def _padded(ids: Ids, pad: int, left: bool = False) -> Record:
    def fill(values: Ids, value: int) -> Ids:
        filler = [value] * (_LENGTH - len(values))
        return filler + values if left else values + filler

    return {"input_ids": fill(ids, pad), "attention_mask": fill([1] * len(ids), 0), "labels": fill(ids, _IGNORED)}


def documents(writer: Writer, texts: Texts, random: Random) -> Records:
    return [{"input_ids": _framed(writer, writer.encode(text))} for text in texts]


def translation(writer: Writer, texts: Texts, random: Random) -> Records:
    ids = [_framed(writer, writer.encode(text)) for text in texts]
    return [{"inputs": inputs, "targets": targets} for inputs, targets in zip(ids, reversed(ids))]


def right_padded(writer: Writer, texts: Texts, random: Random) -> Records:
    return None if writer.pad is None else [_padded(_framed(writer, writer.encode(t)), writer.pad) for t in texts]


def left_padded(writer: Writer, texts: Texts, random: Random) -> Records:
    """With no mask, and with the EOS where there is no pad token."""
    pad = writer.eos if writer.pad is None else writer.pad
    return [{"input_ids": _padded(_framed(writer, writer.encode(t)), pad, left=True)["input_ids"]} for t in texts]


def pad_is_eos(writer: Writer, texts: Texts, random: Random) -> Records:
    return [_padded(_framed(writer, writer.encode(text)), writer.eos) for text in texts]


def packed(writer: Writer, texts: Texts, random: Random) -> Records:
    """Three documents to a record, each padded after its EOS to a multiple of 8."""
    records = []
    for start in range(0, len(texts), 3):
        ids, segments = [], []
        for segment, text in enumerate(texts[start : start + 3], start=1):
            document = _framed(writer, writer.encode(text))
            gap = 0 if writer.pad is None else -len(document) % 8
            ids += document + [writer.pad] * gap
            segments += [segment] * len(document) + [0] * gap
        records.append({"targets": ids, "targets_segmentation": segments})
    return records


def masked_lm(writer: Writer, texts: Texts, random: Random) -> Records:
    """As BERT does it: of 15% of the tokens, 80% are masked and 10% are replaced at random."""
    if writer.mask is None:
        return None
    records = []
    for text in texts:
        ids = _framed(writer, writer.encode(text))
        record = {**_padded(ids, writer.pad), "labels": [_IGNORED] * _LENGTH}
        for place in random.sample(range(1, len(ids) - 1), (len(ids) - 2) * 15 // 100 + (len(ids) > 2)):
            record["labels"][place] = ids[place]
            choices = [writer.mask, random.randrange(writer.size), ids[place]]
            record["input_ids"][place] = random.choices(choices, [8, 1, 1])[0]
        records.append(record)
    return records


def sentinels(writer: Writer, texts: Texts, random: Random) -> Records:
    """T5's span corruption, which cuts through words."""
    if writer.sentinel is None:
        return None
    records = []
    for text in texts:
        ids, inputs, targets = writer.encode(text)[:_LENGTH], [], []
        for span, start in enumerate(range(0, len(ids), 20)):
            cut = start + random.randrange(1, 17)
            inputs += [*ids[start:cut], writer.sentinel - span, *ids[cut + 3 : start + 20]]
            targets += [writer.sentinel - span, *ids[cut : cut + 3]]
        records.append({"input_ids": [*inputs, writer.eos], "labels": [*targets, writer.eos]})
    return records


def chat(writer: Writer, texts: Texts, random: Random) -> Records:
    """Each part of a turn is encoded by itself, and only the answers are learned."""
    records = []
    for start in range(0, len(texts) - 3, 4):
        ids, labels = [], []
        for turn, text in enumerate(texts[start : start + 4]):
            opening = _framed(writer, writer.encode("Assistant: " if turn % 2 else "User:\n"))[:-1]
            said, closing = [*writer.encode(text), writer.eos], writer.encode("\n")
            ids += opening + said + closing
            learned = said if turn % 2 else [_IGNORED] * len(said)
            labels += [_IGNORED] * len(opening) + learned + [_IGNORED] * len(closing)
        records.append({"input_ids": ids, "labels": labels})
    return records


def completions(writer: Writer, texts: Texts, random: Random) -> Records:
    """A text is cut at any character, as for filling in code, and the halves are encoded apart."""
    records = []
    for text in texts:
        cut = random.randrange(1, len(text) + 1)
        prompt, answer = writer.encode(text[:cut]), [*writer.encode(text[cut:]), writer.eos]
        records.append({"input_ids": prompt + answer, "labels": [_IGNORED] * len(prompt) + answer})
    return records


def windows(writer: Writer, texts: Texts, random: Random) -> Records:
    """Cut from texts that were joined with no separator, and so with no EOS."""
    stream = list(chain.from_iterable(map(writer.encode, texts)))
    cuts = (stream[start : start + _LENGTH] for start in range(0, len(stream) - _LENGTH, _LENGTH))
    return [{"input_ids": ids, "labels": ids} for ids in cuts]


def stream(writer: Writer, texts: Texts, random: Random) -> Records:
    """A flat file of ids."""
    return [{"tokens": [id_ for text in texts for id_ in (*writer.encode(text), writer.eos)]}]


def classifier(writer: Writer, texts: Texts, random: Random) -> Records:
    return [{"input_ids": writer.encode(text), "label": [random.randrange(3)]} for text in texts]


def pairs(writer: Writer, texts: Texts, random: Random) -> Records:
    """Two texts, each cut short, with nothing between them."""
    ids = [writer.encode(text)[:20] for text in texts]
    return [{"input_ids": first + second, "label": [random.randrange(2)]} for first, second in zip(ids, ids[1:])]


def tagger(writer: Writer, texts: Texts, random: Random) -> Records:
    """Each word is encoded by itself, and its first piece has a class."""
    records = []
    for text in texts:
        words = [ids for ids in (writer.encode(" " + word) for word in text.split()) if ids]
        labels = [label for ids in words for label in [random.randrange(9)] + [_IGNORED] * (len(ids) - 1)]
        records.append({"input_ids": [*chain.from_iterable(words), writer.eos], "labels": [*labels, _IGNORED]})
    return records


def characters(writer: Writer, texts: Texts, random: Random) -> Records:
    return [{"input_ids": [*chain.from_iterable(map(writer.encode, text)), writer.eos]} for text in texts]


def sampled(writer: Writer, texts: Texts, random: Random) -> Records:
    """Subword sampling, or BPE dropout."""
    return writer.encode_at_random and documents(writer._replace(encode=writer.encode_at_random), texts, random)


SHAPES: Dict[str, Callable[[Writer, Texts, Random], Records]] = {
    shape.__name__: shape
    for shape in (
        *(documents, translation, right_padded, left_padded, pad_is_eos, packed, masked_lm, sentinels),
        *(chat, completions, windows, stream, classifier, pairs, tagger, characters, sampled),
    )
}
