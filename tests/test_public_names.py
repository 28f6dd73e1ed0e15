import subprocess
import sys


def test_help_and_import_of_every_name_work_without_any_extra_and_import_no_framework():
    script = (
        "import sys, t2t_guard\n"
        "from t2t_guard import *\n"
        "help(t2t_guard)\n"
        "assert not {'tensorflow', 'torch', 'keras', 'jax', 'dgl'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "token_guard(rules" in "".join(result.stdout.split())  # Newer Pythons wrap a long signature.
