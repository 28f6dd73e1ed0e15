"""Both sides joined: real tensor2tensor writes, and the auditor reads."""

from tests.support import t2t_stack as t2t  # isort: skip

import json
import subprocess

import pytest
from tensor2tensor.data_generators import generator_utils, text_problems, timeseries

from t2t_guard import IdRule, audit
from t2t_guard.t2t import launcher
from tests.support.shared import REPOSITORY
from tests.support.t2t_commands import script
from tests.support.t2t_stack import guarded, write_shards


def generate(problem, data_dir):
    problem.generate_data(str(data_dir), str(data_dir))


def bounds(report):
    return {one["name"]: one["vocab_size"] for one in report.to_dict()["features"] if one["checked"]}


def kinds(report):
    return {finding.kind for finding in report.findings}


@pytest.mark.parametrize(
    "parent, expected",
    [
        (t2t.TinyTwoVocabs, {"inputs": 20, "targets": 10}),
        (t2t.TinyClass, {"inputs": 20, "targets": 3}),
        (t2t.TinyPacked, {"inputs": 20, "targets": 20}),
    ],
)
def test_the_manifest_gives_bounds_that_no_file_name_reveals(data_dir, parent, expected):
    generate(guarded(parent), data_dir)
    report = audit(data_dir)
    assert (report.status, bounds(report), kinds(report)) == ("clean", expected, set())


def test_targets_that_the_problem_declares_as_floats_raise_no_alarm(data_dir):
    class Scores(t2t.Tiny, text_problems.Text2RealProblem):
        def generate_samples(self, *_):
            return [{"inputs": "w2 w3", "targets": [0.5]}] * 4

    generate(guarded(Scores, name="scores"), data_dir)
    report = audit(data_dir)
    assert (report.status, bounds(report)) == ("clean", {"inputs": 20})


def test_a_built_in_problem_of_floats_is_not_faulty(data_dir):
    generate(timeseries.TimeseriesToyProblem(), data_dir)
    report = audit(data_dir)
    assert (report.status, report.bad_records) == ("incomplete", 0)


def test_a_sentinel_that_the_problem_allows_is_clean(data_dir):
    samples = [{"inputs": [2, 1], "targets": [2, -1]}] * 2
    rules = {"inputs": 20, "targets": IdRule(20, allow=(-1,))}
    generate(guarded(t2t.TinyText, generate_encoded_samples=lambda *_: samples, id_rules=lambda _: rules), data_dir)
    assert audit(data_dir).status == "clean"


def test_a_vocabulary_whose_words_moved_makes_the_shards_stale(data_dir):
    generate(guarded(t2t.TinyText), data_dir)
    vocabulary = data_dir / "vocab.tiny"
    vocabulary.write_text(vocabulary.read_text().replace("w2\nw3\n", "w3\nw2\n"))
    generate(guarded(t2t.TinyText), data_dir)  # Skipped, as tensor2tensor does when shards exist.
    report = audit(data_dir)
    assert (report.status, kinds(report)) == ("faulty", {"stale_data"})


def test_a_shard_that_lost_whole_records_is_stale(data_dir):
    generate(guarded(t2t.TinyText), data_dir)
    shard = str(data_dir / "tiny_text-train-00001-of-00002")
    generator_utils.write_records(generator_utils.read_records(shard)[:-1], shard)
    assert [(finding.kind, finding.file) for finding in audit(data_dir).findings] == [("stale_data", shard)]


def test_a_loaded_reversed_problem_holds_each_stored_feature_to_its_own_vocabulary(data_dir):
    write_shards(data_dir, "tiny_two_vocabs", [{"inputs": [15], "targets": [9]}, {"inputs": [9], "targets": [15]}])
    report = audit(data_dir, problem="tiny_two_vocabs_rev", load_problem=True)
    assert bounds(report) == {"inputs": 20, "targets": 10}
    assert {(f.kind, f.record, f.feature) for f in report.findings} == {("id_too_large", 1, "targets")}


def test_the_command_loads_a_usr_dir_and_keeps_standard_output_for_the_json(tmp_path):
    from problems.examples import ExampleLeaky

    generate(ExampleLeaky(), tmp_path)
    flags = [f"--data_dir={tmp_path}", f"--t2t_usr_dir={REPOSITORY / 'problems'}", "--json=-"]
    process = subprocess.run(
        [script("t2t-audit"), *flags, "--problem=example_leaky_guarded_rev"], capture_output=True, text=True
    )
    assert process.returncode == 1, process.stderr
    report = json.loads(process.stdout)
    assert (report["records"], set(report["counts"])) == (1100, {"padding_leak"})
    assert {finding["feature"] for finding in report["findings"]} == {"inputs"}
    assert all("problem example_leaky_guarded" in one["vocab_source"] for one in report["features"])


def test_the_launcher_blames_preprocessing_only_when_every_shard_was_read(data_dir, capsys):
    problem = t2t.guarded(t2t.TinyText)
    problem.get_hparams(t2t.model_hparams(data_dir))
    t2t.write_shards(data_dir, problem.dataset_filename(), [{"inputs": [5, 1], "targets": [5, 1]}])
    launcher._list_bad_records(problem)
    assert "comes from preprocessing" in capsys.readouterr().err

    (data_dir / f"{problem.dataset_filename()}-test-00000-of-00001").symlink_to("nowhere")
    launcher._list_bad_records(problem)
    said = capsys.readouterr().err
    assert "was incomplete" in said and "preprocessing" not in said


def test_the_launcher_lists_the_split_that_was_being_read_first(data_dir, capsys):
    problem = t2t.guarded(t2t.TinyText)
    problem.get_hparams(t2t.model_hparams(data_dir))
    t2t.write_shards(data_dir, "tiny_text", [{"inputs": [20, 1], "targets": [5, 1]}] * 2000)
    for split in ("train", "dev"):
        launcher._list_bad_records(problem, split)
        _, first, *_ = capsys.readouterr().err.splitlines()
        assert f"tiny_text-{split}-00000-of-00001 record 0: inputs[0] = 20 is not in [0, 20) (problem " in first
