"""`make fuzz`. Usage: python -m tests.native.fuzz SECONDS"""

import subprocess
import sys

from tests.native.corpus import write_corpus
from tests.native.toolchain import build_fuzzer
from tests.support.shared import REPOSITORY

WORK = REPOSITORY / ".work/fuzz"

if __name__ == "__main__":
    write_corpus(WORK / "corpus")
    flags = [f"-max_total_time={int(sys.argv[1])}", "-max_len=2048", "-timeout=10", "-print_final_stats=1"]
    sys.exit(subprocess.call([build_fuzzer(WORK / "fuzzer"), *flags, f"-artifact_prefix={WORK}/", WORK / "corpus"]))
