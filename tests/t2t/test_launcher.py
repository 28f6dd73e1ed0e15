"""`t2t-guard` before it starts a tool. Its runs are in test_commands.py."""

import pytest

from t2t_guard.t2t.launcher import main


@pytest.mark.parametrize("argv", [[], ["train"], ["\x1b[2J"]])
def test_an_unknown_tool_gets_the_usage_and_status_2(argv, capsys):
    assert main(argv) == 2
    error = capsys.readouterr().err
    assert "usage: t2t-guard datagen|trainer|decoder|exporter" in error and "\x1b" not in error


def test_help_is_no_error(capsys):
    assert main(["--help"]) == 0
    assert capsys.readouterr().out.startswith("usage: t2t-guard")


def test_a_stack_without_models_is_refused_in_one_line(capsys):
    from tests.support.tf_stack import HAS_MODELS

    if HAS_MODELS:
        pytest.skip("this stack has models")
    assert main(["trainer"]) == 2
    assert "need TensorFlow 1.15 to 2.15" in capsys.readouterr().err.splitlines()[-1]
