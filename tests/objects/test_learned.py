"""What only collated batches, or a live model, can settle."""

import numpy as np
import pytest

from t2t_guard import audit
from tests.auditor.checks.sampled.helpers import EOS, PAD, fill, padded, sentences

IDS = {"vocab_size": 100, "pad_id": PAD, "eos_id": EOS}


def batches(make):
    rows = list(map(make, sentences()))
    return [{name: np.array([row[name] for row in rows[at : at + 8]]) for name in rows[0]} for at in range(0, 40, 8)]


def severities(data, **settings):
    return {one.kind: one.severity for one in audit(data, **settings).findings}


def labelled(ids, labels, filler=-100):
    return {**padded(ids, PAD), "labels": fill(labels, filler)}


@pytest.mark.parametrize(
    ("kind", "make"),
    [("loss_on_padding", lambda s: labelled([*s, EOS], [*s, EOS], PAD)), ("missing_eos", lambda s: labelled(s, s))],
)
def test_a_warning_about_stored_data_is_an_error_in_batches(kind, make):
    assert severities(list(map(make, sentences())), **IDS) == {kind: "warning"}
    assert severities(batches(make), **IDS) == {kind: "error"}


def test_an_unknown_id_that_ends_every_record_may_be_an_end_marker():
    assert severities(batches(lambda s: labelled([*s, 7], [*s, 7])), **IDS) == {"missing_eos": "warning"}


@pytest.fixture
def model():
    pytest.importorskip("transformers")
    from tests.objects.tiny_models import llama

    return llama()


@pytest.mark.parametrize(
    "make",
    [lambda s: labelled([*s, EOS], [*s[1:], EOS]), lambda s: labelled([7, 8, *s, EOS], [0, 0, *s, EOS])],
    ids=["shifted", "a prompt masked with 0"],
)
def test_a_live_model_settles_what_labels_must_be(model, make):
    assert severities(batches(make), model=model) == {"misaligned_labels": "error"}


def test_blank_rows_are_an_error_if_they_are_frozen_and_used(model):
    data = batches(lambda s: labelled([3, *s, EOS], [3, *s, EOS]))
    table = model.get_input_embeddings().weight
    table.data[[3, 4]] = 0
    assert severities(data, model=model) == {}
    table.requires_grad_(False)
    (finding,) = audit(data, model=model).findings
    assert (finding.kind, finding.severity) == ("untrained_tokens", "error")
    assert finding.message.startswith("input_ids has 3 in 40 of 40 sampled records")
    assert severities(batches(lambda s: labelled([*s, EOS], [*s, EOS])), model=model) == {}


def test_a_report_on_objects_gives_the_keywords_for_the_flags_that_it_names():
    report = audit([{"input_ids": [*ids, -7]} for ids in sentences()])
    keywords = 'In Python, flags are keywords: vocab_size={"NAME": N}, allow={"NAME": N}. Only files have --show and'
    assert keywords in str(report)
    assert "flags are keywords" in report._repr_html_()
    assert "keywords" not in str(audit([{"input_ids": [5]}], vocab_size=10))
