"""`--runner` and `AuditRecords`, on Beam's real runners."""

import json
import pickle
import sys

import pytest

import t2t_guard
from t2t_guard import AuditError, audit
from t2t_guard.auditor.options import make_options
from t2t_guard.auditor.plan.planner import make_plan
from t2t_guard.auditor.plan.sources import Vocabularies
from t2t_guard.auditor.request import Request
from t2t_guard.auditor.run.tasks import next_tasks, run_task
from t2t_guard.auditor.verdict.conclude import conclude
from tests.auditor.verdict.test_copies import documents, write_all
from tests.cluster.corpus import GOOD, LEAK, report_json, run_audit, write_files, write_troubled_corpus
from tests.support import tfr
from tests.support.installed import import_or_skip

beam = import_or_skip("apache_beam")
import_or_skip("s3fs")

TWO_PROCESSES = ["--direct_running_mode=multi_processing", "--direct_num_workers=2"]
# Ends the process before it reaches for any address, as Beam does to fetch or to call Prism.
STAY_IN_PROCESS = """
import os, sys
def forbid(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "urllib.Request"):
        print(event, arguments, file=sys.stderr, flush=True)
        os._exit(99)
sys.addaudithook(forbid)
"""


@pytest.fixture
def small(tmp_path):
    return write_files(tmp_path / "data", {"p-train-00000-of-00001": GOOD * 3 + LEAK})


def test_worker_processes_give_the_local_report_through_every_round(tmp_path, monkeypatch):
    from t2t_guard.auditor.run.beam import scan_with_runner

    monkeypatch.setattr("t2t_guard.auditor.run.beam.rounds.MIN_PART_BYTES", 2**16)
    plan = make_plan(make_options(Request(write_troubled_corpus(tmp_path))), Vocabularies())
    outcomes = scan_with_runner(plan, "DirectRunner", TWO_PROCESSES)
    assert report_json(conclude(plan, outcomes)) == report_json(audit(tmp_path, workers=1))

    scans = [outcome.task for outcome in outcomes if outcome.task.is_scan]
    read_again = {task.shard.path.rpartition("/")[2] for task in scans if task.round}
    assert sum(outcome.task.part is not None for outcome in outcomes) > 6
    assert {"p-train-00001-of-00006", "p-train-00002-of-00006"} <= read_again  # Damaged, and cut into parts.
    assert "m-train-00001-of-00002" in read_again  # Its bytes are wrong only beside the other shard's ids.
    assert "p-train-00000-of-00006" not in read_again


def test_worker_processes_find_the_copies_that_a_local_audit_finds(tmp_path, monkeypatch):
    monkeypatch.setattr("t2t_guard.auditor.run.beam.rounds.MIN_PART_BYTES", 2**16)
    train = documents(400, 0, 120)
    write_all(tmp_path, {"train-0.tfrecord": train, "train-1.tfrecord": train, "dev.tfrecord": train[390:]})
    report = audit(tmp_path, vocab_size=5000, runner="DirectRunner", runner_args=TWO_PROCESSES)

    assert report.counts == {"duplicate_shard": 1, "split_overlap": 10}
    assert report_json(report) == report_json(audit(tmp_path, vocab_size=5000))


def test_the_command_audits_a_bucket_on_worker_processes_and_prints_only_the_json(bucket, tmp_path):
    url = bucket.upload(write_troubled_corpus(tmp_path))
    names = bucket.names()
    run = run_audit(url, "--json=-", "--runner=DirectRunner", *TWO_PROCESSES, f"--temp_location={url}/temp")
    assert run.returncode == 1, run.stderr
    assert json.loads(run.stdout) == report_json(audit(url))
    assert bucket.names() == names


@pytest.mark.skipif(sys.version_info < (3, 8), reason="needs audit hooks")
def test_direct_runner_downloads_nothing_and_calls_nobody(small):
    run = run_audit(small, "--vocab_size=100", "--json=-", "--runner=DirectRunner", before=STAY_IN_PROCESS)
    assert run.returncode == 1, run.stderr
    assert json.loads(run.stdout) == report_json(audit(small, vocab_size=100))


@pytest.mark.parametrize("max_findings", [0, 1, 7])
def test_the_same_findings_are_listed_from_many_bad_shards(tmp_path, max_findings):
    write_files(tmp_path, {f"p-train-{i:05}-of-00030": (GOOD + LEAK) * 3 for i in range(30)})
    settings = {"vocab_size": 100, "max_findings": max_findings}
    assert audit(tmp_path, runner="DirectRunner", **settings) == audit(tmp_path, **settings)


def test_the_page_is_the_same_as_a_local_one(tmp_path):
    data = write_troubled_corpus(tmp_path / "data")
    audit(data, html=tmp_path / "beam.html", runner="DirectRunner")
    audit(data, html=tmp_path / "local.html")
    assert (tmp_path / "beam.html").read_text() == (tmp_path / "local.html").read_text()


def test_a_file_that_workers_cannot_see_is_unchecked(small):
    from t2t_guard.auditor.run.beam import scan_with_runner

    plan = make_plan(make_options(Request(small, vocab_size=100)), Vocabularies())
    next(small.iterdir()).unlink()
    report = conclude(plan, scan_with_runner(plan, "DirectRunner", []))
    assert (report.status, report.records) == ("incomplete", 0)


@pytest.mark.parametrize("arrived", [0, 1, 3])
def test_a_round_that_lost_or_repeated_results_gives_no_report(small, arrived):
    from t2t_guard.auditor.run.beam.rounds import collect_outcomes

    plan = make_plan(make_options(Request(small)), Vocabularies())
    outcome = run_task(next_tasks(plan, [], 0)[0])
    with pytest.raises(AuditError, match=f"delivered {arrived} of"):
        collect_outcomes(plan, [[(2, outcome)] * arrived])


@pytest.mark.parametrize(
    ("runner", "flags", "message"),
    [
        ("DirectRunner", ["--vocab_siz=5"], "unknown flag --vocab_siz: neither"),
        ("DirectRunner", ["--direct_num_worker=2"], "did you mean --direct_num_workers"),
        ("DirectRunner", ["--direct_num_workers=two"], "invalid int value: 'two'"),
        ("DirectRunner", ["--direct_num_workers"], "written --option=value"),
        ("DirectRunner", "--direct_num_workers=2", "takes a list"),
        ("DirectRunner", ["--temp_location=/no/such/folder"], "cannot write in /no/such/folder"),
        ("DirectRuner", [], "no runner named DirectRuner"),
        ("no.such.Runner", [], "cannot load the runner"),
        ("FlinkRunner", [], "needs --temp_location"),
    ],
)
def test_a_mistake_is_one_line_before_any_job_starts(small, capfd, runner, flags, message):
    with pytest.raises(AuditError, match=message) as caught:
        audit(small, runner=runner, runner_args=flags)
    assert "\n" not in str(caught.value)
    assert capfd.readouterr() == ("", "")


def test_a_failure_on_a_worker_is_one_line_and_no_report(small, monkeypatch):
    monkeypatch.setenv("T2T_GUARD_SCANNER", "abacus")
    with pytest.raises(AuditError, match="the Beam job failed: T2T_GUARD_SCANNER is abacus") as caught:
        audit(small, runner="DirectRunner", runner_args=["--direct_running_mode=multi_threading"])
    assert "\n" not in str(caught.value)


def test_workers_with_another_version_of_the_package_are_refused(small, monkeypatch):
    monkeypatch.setattr("t2t_guard.auditor.run.beam.rounds.__version__", "0.0.0")
    with pytest.raises(AuditError, match=r"but the job came from 0\.0\.0"):
        audit(small, runner="DirectRunner", runner_args=["--direct_running_mode=multi_processing"])


def reports_of(build, tmp_path, flags=()):
    """Runs the pipeline that `build` makes, and returns the elements of its result."""
    from t2t_guard.auditor.run.beam.runners import make_runner

    out = tmp_path / "reports"
    with beam.Pipeline(make_runner("DirectRunner"), argv=list(flags)) as pipeline:
        reports = build(pipeline) | beam.combiners.ToList()
        _ = reports | beam.Map(lambda found: out.write_bytes(pickle.dumps(found)))
    return pickle.loads(out.read_bytes())


def test_audit_records_yields_the_local_report(tmp_path):
    data = write_troubled_corpus(tmp_path / "data")
    settings = {"vocab_size": {"inputs": 7}, "allow": {"inputs": -1}, "max_findings": 9, "strict": True}
    reports = reports_of(lambda pipeline: pipeline | t2t_guard.AuditRecords(data, **settings), tmp_path)
    assert reports == [audit(data, **settings)]


def test_audit_records_waits_for_the_files_that_its_pipeline_writes(tmp_path):
    data = tmp_path / "data"
    examples = [tfr.example({"inputs": [5, -1 if i == 3 else 1]}) for i in range(50)]

    def build(pipeline):
        written = pipeline | beam.Create(examples) | beam.io.WriteToTFRecord(f"{data}/p-train", num_shards=3)
        return written | t2t_guard.AuditRecords(data, vocab_size=100)

    (report,) = reports_of(build, tmp_path, TWO_PROCESSES)
    assert (report.records, len(report.files), report.counts) == (50, 3, {"padding_leak": 1})


def test_audit_records_reports_once_after_an_empty_or_windowed_input(small, tmp_path):
    def build(pipeline):
        nothing = pipeline | "Nothing" >> beam.Create([])
        windows = (
            pipeline
            | beam.Create([1, 100])
            | beam.Map(lambda time: beam.window.TimestampedValue(time, time))
            | beam.WindowInto(beam.window.FixedWindows(10))
        )
        first = nothing | "First" >> t2t_guard.AuditRecords(small)
        return (first, windows | "Second" >> t2t_guard.AuditRecords(small)) | beam.Flatten()

    assert reports_of(build, tmp_path) == [audit(small)] * 2


def test_audit_records_refuses_a_wrong_argument_at_once(small):
    with pytest.raises(AuditError, match="vocab_size"):
        t2t_guard.AuditRecords(small, vocab_size=0)


def test_audit_records_fails_its_pipeline_if_there_is_nothing_to_audit(tmp_path):
    with pytest.raises(Exception, match="no such file or directory"):
        reports_of(lambda pipeline: pipeline | t2t_guard.AuditRecords(tmp_path / "absent"), tmp_path)
