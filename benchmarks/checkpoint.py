"""What `--checkpoint` adds to a run of t2t-audit. It needs PyTorch and transformers, to write the checkpoints.

Each is a model of 7 billion parameters whose weights are holes in the file. Only its headers are read.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Dict, List, Tuple

from tests.checkpoints.samples import write_safetensors
from tests.support import records

ROUNDS = 7
MOST_SECONDS, MOST_MEGABYTES = 0.2, 20
# VmHWM, because ru_maxrss starts from the parent's peak.
_AUDIT = """
import re, sys, time
from t2t_guard.cli import main
assert main(sys.argv[1:]) == 0
print(time.process_time(), re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
_WRITE_PICKLES = """
import json, sys, torch, transformers
from torch._subclasses import FakeTensorMode
with torch.device("meta"):
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig())
shapes = {name: list(tensor.shape) for name, tensor in model.state_dict().items()}
with FakeTensorMode():
    state, moments = [{name: torch.empty(shape, dtype=torch.bfloat16) for name, shape in shapes.items()} for _ in "12"]
with torch.serialization.skip_data(materialize_fake_tensors=True):
    torch.save(state, sys.argv[1] + "/model.pt")
    torch.save({"model": state, "optimizer": moments}, sys.argv[1] + "/training.pt")
print(json.dumps(shapes))
"""


def write_checkpoints(folder: Path) -> Dict[str, Path]:
    shapes = json.loads(subprocess.check_output([sys.executable, "-c", _WRITE_PICKLES, str(folder)]))
    sharded = folder / "sharded"
    sharded.mkdir()
    weight_map = {name: f"model-{number * 8 // len(shapes)}.safetensors" for number, name in enumerate(shapes)}
    for file in set(weight_map.values()):
        write_safetensors(sharded / file, {name: shapes[name] for name in shapes if weight_map[name] == file})
    (sharded / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    return {"safetensors, 8 shards": sharded, ".pt": folder / "model.pt", ".pt, with optimiser": folder / "training.pt"}


def cost(arguments: List[str]) -> Tuple[float, float]:
    """Seconds of CPU, which a busy machine does not stretch, and megabytes at the peak."""
    output = subprocess.check_output([sys.executable, "-c", _AUDIT, *arguments], text=True)
    seconds, kibibytes = output.split()[-2:]
    return float(seconds), int(kibibytes) * 1024 / 1e6


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = str(records.write(folder / "data/train.tfrecord", [{"input_ids": [5, 6]}]))
        is_within = True
        for label, path in write_checkpoints(folder).items():
            pairs = [(cost([data, "--vocab_size=32000"]), cost([data, f"--checkpoint={path}"])) for _ in range(ROUNDS)]
            seconds, megabytes = (statistics.median(new[n] - old[n] for old, new in pairs) for n in (0, 1))
            size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
            print(f"{label:24} {size / 1e9:5.1f} GB  adds {seconds:.3f} s and {megabytes:.1f} MB")
            is_within = is_within and seconds < MOST_SECONDS and megabytes < MOST_MEGABYTES
    return 0 if is_within else 1


if __name__ == "__main__":
    sys.exit(main())
