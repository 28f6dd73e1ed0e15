"""`t2t-audit` as a process: flags, exit codes, streams and the terminal."""

import json
import os
import signal
import subprocess
import sys
from functools import partial

import pytest

from t2t_guard import __version__, audit
from tests.support.records import AUDIT_COMMAND, SHARD, framed, good_records, run_audit, write, write_vocab

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")


@pytest.fixture
def leaky(tmp_path):
    write(tmp_path / SHARD, [*good_records(27), *[[5, 6, -1, -1, 1]] * 200])
    write_vocab(tmp_path)
    return tmp_path


def test_the_report_fits_a_screen_with_the_verdict_first_and_the_fix_last(leaky):
    outcome = run_audit("--data_dir", leaky)
    lines = outcome.stdout.splitlines()

    assert (outcome.returncode, outcome.stderr) == (1, "")
    assert lines[0] == "FAULTY: 200 bad of 227 records in 1 file (200 padding_leak)."
    assert lines[3].split() == ["inputs", "1,132", "-1", "89", "100", "vocab.p.tokens"]
    assert lines[5:8] == [
        f"{leaky / SHARD}:27  padding_leak",
        "  inputs[2] = -1 is not in [0, 100) (vocab.p.tokens).",
        "  w5 w6 >>-1 x2<< <EOS>",
    ]
    assert lines[-2].startswith("Likely cause: padded_with_negative.") and lines[-1].startswith("Fix: ")
    assert len(lines) <= 24


@pytest.mark.parametrize("spelling", [["--data_dir", "."], ["--data_dir=."], ["--data-dir", "."], ["."], [SHARD]])
def test_each_spelling_names_the_data(leaky, spelling):
    assert run_audit(*spelling, "--allow", "inputs=-1", cwd=leaky).returncode == 0


def test_several_datasets_each_get_their_name_and_table(leaky):
    write(leaky / "q-train-00000-of-00001", [{"targets": [5, 1]}])
    first_words = [line.split()[0] for line in run_audit(leaky).stdout.splitlines()[2:8]]
    assert first_words == ["p:", "feature", "inputs", "q:", "feature", "targets"]


def test_an_incomplete_audit_exits_3_and_names_the_flag_that_completes_it(tmp_path):
    outcome = run_audit(write(tmp_path / SHARD, good_records(3)))
    assert outcome.returncode == 3
    assert outcome.stdout.startswith("INCOMPLETE") and "Pass --vocab_size inputs=N" in outcome.stdout


def test_json_on_standard_output_stands_alone_and_equals_the_file_and_the_api(leaky, tmp_path_factory):
    path = tmp_path_factory.mktemp("out") / "report.json"
    printed = json.loads(run_audit(leaky, "--json", "-").stdout)

    assert run_audit(leaky, "--json", path).stdout.startswith("FAULTY")
    assert printed == json.loads(path.read_text()) == audit(leaky).to_dict()
    assert len(printed["findings"]) == 100


def test_max_findings_0_lists_all_on_the_terminal(leaky):
    assert run_audit(leaky, "--max_findings=0").stdout.count("  padding_leak\n") == 200


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([], "nothing to audit"),
        (["absent"], "no such file or directory: absent"),
        (["absent*"], "nothing matches absent*"),
        (["empty"], "no record files in empty"),
        ([".", "--vocab_sise=5"], "unknown flag --vocab_sise=5"),
        ([".", "--vocab_size=many"], "--vocab_size takes a whole number"),
        ([".", "--vocab_size=0"], "--vocab_size must be at least 1"),
        ([".", "--vocab_size=5", "--vocab_size=6"], "given twice"),
        ([".", "--vocab_file=absent"], "cannot read the vocabulary absent"),
        ([".", "--allow=-1"], "--allow takes FEATURE=VALUE"),
        ([".", "--workers=0"], "--workers must be at least 1"),
        ([".", "--load_problem"], "need --problem"),
        ([".", "--force"], "need --repair_dir"),
        ([".", "--json=absent/report.json"], "no such directory"),
        ([".", f"--json={SHARD}"], "part of the data"),
        ([".", "--html=vocab.p.tokens"], "part of the data"),
        (["--show", SHARD], "--show takes FILE:RECORD"),
        (["--show", f"{SHARD}:227"], "has no record 227"),
        (["memory://user:hunter2@folder/data"], "user:***@folder"),
        ([".", "--vocab_file=memory://folder/vocab?token=hunter2"], "token=***"),
    ],
)
def test_bad_input_gets_one_line_with_its_cause_and_exit_2(leaky, args, cause):
    (leaky / "empty").mkdir()
    outcome = run_audit(*args, cwd=leaky)

    assert (outcome.returncode, outcome.stdout, outcome.stderr.count("\n")) == (2, "", 1)
    assert cause in outcome.stderr and "hunter2" not in outcome.stderr


def test_version():
    assert run_audit("--version").stdout == f"t2t-audit {__version__}\n"


def test_an_audit_imports_no_framework_and_nothing_slow(leaky):
    program = "import sys; from t2t_guard.cli import main; main(); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", program, leaky], capture_output=True, text=True).stdout
    modules = set(printed.splitlines()[-1].split())

    assert "t2t_guard.auditor.formats._native" in modules
    assert not modules & {"tensorflow", "tensor2tensor", "torch", "apache_beam", "numpy", "fsspec", "jinja2"}


@posix_only
def test_names_and_words_reach_the_terminal_as_text(tmp_path):
    name = "\x1b]0;title\x07[bold]\n"
    shard = write(tmp_path / f"{name}\udcff.tfrecord", [{name: [2, -1], "text": [name.encode()]}])
    vocabulary = write(tmp_path / "vocab.txt", "a\nb\n\x1b[2J\u202e\n".encode())
    flags = [f"--features={name.strip()}x", f"--vocab_file={name}={vocabulary}"]
    outputs = [run_audit(tmp_path, flags[1]).stdout, run_audit("--show", f"{shard}:0", flags[1]).stdout]

    assert all("\\x1b[2J\\u202e" in output for output in outputs)
    for output in [*outputs, run_audit(tmp_path, flags[0]).stderr]:
        assert "\\x1b]0;title\\x07[bold]\\n" in output
        assert all(line.isprintable() for line in output.split("\n"))


def test_a_console_that_is_not_utf8_gets_escapes_and_no_traceback(tmp_path):
    write(tmp_path / "数据.tfrecord", [[-1]])
    outcome = run_audit(tmp_path, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert (outcome.returncode, outcome.stderr, "\\u6570" in outcome.stdout) == (1, "", True)


@posix_only
def test_a_closed_pipe_leaves_the_exit_code_as_it_was(leaky):
    reader, writer = os.pipe()
    os.close(reader)
    outcome = subprocess.run([*AUDIT_COMMAND, leaky, "--allow=inputs=-1"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (outcome.returncode, outcome.stderr) == (0, b"")


@posix_only
def test_a_terminal_shows_progress_and_ctrl_c_ends_a_long_audit(tmp_path):
    with open(tmp_path / SHARD, "wb") as shard:
        shard.write(framed([5]))
        shard.truncate(2**40)  # Sparse, and far too long to finish.
    screen, terminal = os.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    obey_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job inherits "ignore".
    streams = {"stdout": terminal, "stderr": terminal}
    process = subprocess.Popen([*AUDIT_COMMAND, tmp_path], env=environment, preexec_fn=obey_ctrl_c, **streams)
    os.close(terminal)
    try:
        shown = b""
        while b"Auditing" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
        assert b"Traceback" not in os.read(screen, 2**16)
    finally:
        process.kill()
        os.close(screen)
        (tmp_path / SHARD).unlink()


def test_a_pipe_gets_no_progress_bar_even_when_colour_is_forced(tmp_path):
    with open(tmp_path / SHARD, "wb") as shard:
        shard.write(framed([5]))
        shard.truncate(2**30)
    outcome = run_audit(tmp_path, env={**os.environ, "FORCE_COLOR": "1", "TERM": "xterm"})
    assert (outcome.returncode, outcome.stderr, "\x1b" in outcome.stdout) == (1, "", False)


@posix_only
@pytest.mark.parametrize("closed", [">&-", "2>&-", ">&- 2>&-"])
@pytest.mark.parametrize(("flag", "code"), [("--allow=inputs=-1", 0), ("--strict", 1), ("--vocab_sise=5", 2)])
def test_a_closed_stream_leaves_the_exit_code_as_it_was(leaky, closed, flag, code):
    assert subprocess.run(["sh", "-c", f'"$@" {closed}', "sh", *AUDIT_COMMAND, leaky, flag]).returncode == code


def test_an_internal_error_is_not_taken_for_bad_data(leaky):
    program = "import sys, heapq; del heapq.nsmallest; from t2t_guard.cli import main; sys.exit(main())"
    outcome = subprocess.run([sys.executable, "-c", program, leaky], capture_output=True, text=True)
    assert (outcome.returncode, outcome.stderr.count("\n"), "internal error" in outcome.stderr) == (2, 1, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_flagfile_holds_one_flag_a_line(leaky, encoding):
    write(leaky / "inner flags", b"--allow inputs=-1\n")
    text = f"# The data\r\n--data_dir={leaky}\r\n\r\n  --flagfile {leaky / 'inner flags'}\r\n"
    path = write(leaky / "flags.txt", text.encode(encoding))

    assert run_audit("--flagfile", path).returncode == 0
    assert audit(leaky, flagfile=path, vocab_size=50).counts.keys() == {"id_too_large"}


def test_a_flagfile_that_names_itself_is_an_error(tmp_path):
    path = write(tmp_path / "flags", f"--flagfile={tmp_path / 'flags'}".encode())
    assert "names itself" in run_audit(f"--flagfile={path}").stderr


def test_the_table_cuts_no_number_and_says_which_rows_it_leaves_out(tmp_path):
    write(tmp_path / SHARD, [{"inputs": [-(2**63), 2**63 - 1], **{f"{'long_' * 9}{i}": [i] for i in range(20)}}])
    printed = run_audit(tmp_path, env={**os.environ, "COLUMNS": "30"}).stdout
    assert f"{-(2**63)}  {2**63 - 1}" in printed and "... and 9 more features" in printed


def test_a_file_that_grows_while_it_is_read_is_not_clean(tmp_path, monkeypatch):
    shard = write(tmp_path / SHARD, good_records(5))

    def grow(meter, size):
        with open(shard, "ab") as stream:
            stream.write(framed([5, 1]) if shard.stat().st_size < 1000 else b"")

    monkeypatch.setattr("t2t_guard.auditor.run.threads.Meter.add", grow)
    report = audit(tmp_path, vocab_size=100)
    assert (report.status, "changed while" in report.unchecked[0].reason) == ("incomplete", True)
