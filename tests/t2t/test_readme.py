from tests.support import tf_stack  # noqa: F401 # isort: skip

import re
import subprocess
import sys

from tests.support.shared import REPOSITORY


def test_the_first_example_runs_as_printed_in_a_new_process():
    blocks = re.findall(r"```python\n(.*?)```", (REPOSITORY / "README.md").read_text("utf-8"), re.DOTALL)
    example = next(block for block in blocks if "TokenGuardMixin" in block)
    then = "print(registry.problem(TranslateEndeGuarded.name).dataset_filename(), sorted(dataset.element_spec))"
    process = subprocess.run([sys.executable, "-c", example + then], capture_output=True, text=True)
    assert process.stdout.endswith("translate_ende_wmt32k ['inputs']\n"), process.stderr
