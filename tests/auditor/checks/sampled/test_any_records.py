"""Whatever the records hold, the checks and the display give a report."""

from random import Random

import pytest

from t2t_guard import audit
from t2t_guard.auditor.output.page.render import render_page
from tests.auditor.checks.sampled.helpers import WITH_PAD, WITHOUT_PAD, word_list
from tests.support.records import write

IDS = ("input_ids", "labels", "targets", "inputs", "decoder_input_ids", "prompt_ids", "chosen_ids", "rejected_ids")
MASKS = ("attention_mask", "loss_mask", "completion_mask", "weights")
PLACES = ("start_positions", "end_positions", "masked_lm_positions", "position_ids")


def odd_record(random, names, shift):
    length = random.choice([0, 1, 2, 12, 12, 12])
    ids = random.choices([0, 1, 2, 3, 4, -100, *range(80, 90)], k=length)
    record = {}
    for name in (name for name in names if random.random() < 0.97):
        if name in IDS:
            record[name] = ids[shift:] + ids[:shift] if name == "labels" else ids[: random.choice([3, *[12] * 20])]
        else:
            record[name] = random.choices([0, 1, 1] if name in MASKS else [0, 1, 5, 99], k=length)
    return record


@pytest.mark.parametrize("seed", range(3))
def test_odd_records_get_a_report_whose_spans_lie_in_their_text(tmp_path, seed):
    random = Random(seed)
    for dataset in range(25):
        names = ["input_ids", *random.sample([*IDS, "labels", "labels", *MASKS, *PLACES], random.randrange(1, 5))]
        shift = random.choice([0, 0, 1, 2, 5])
        for shard in range(2):
            records = [odd_record(random, names, shift) for _ in range(random.choice([1, 12]))]
            write(tmp_path / f"data/{dataset}/train-0000{shard}-of-00002.tfrecord", records)
    report = audit(tmp_path / "data", vocab_file=word_list(tmp_path / "words.txt", [WITH_PAD, WITHOUT_PAD][seed % 2]))
    texts = [text for sample in report.samples for text in sample.decoded]
    assert len(texts) > 25
    assert all(0 <= start < stop <= len(text.text) for text in texts for start, stop in text.learned or ())
    assert all(0 <= (share or 0) <= 1 for one in report.datasets for share in (one.learned, one.padding, one.truncated))
    assert "What is learned" in render_page(report)
