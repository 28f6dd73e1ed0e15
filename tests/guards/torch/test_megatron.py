"""Megatron-Core's own table, split over two processes."""

import os
import subprocess
import sys

import pytest

from tests.support.installed import import_or_skip

RANK = """
import sys, torch, t2t_guard
from megatron.core import ModelParallelConfig
from megatron.core.tensor_parallel import VocabParallelEmbedding

torch.distributed.init_process_group("gloo", init_method=sys.argv[1], rank=int(sys.argv[2]), world_size=2)
config = ModelParallelConfig(use_cpu_initialization=True)
group = torch.distributed.group.WORLD
table = VocabParallelEmbedding(10, 4, init_method=torch.nn.init.normal_, config=config, tp_group=group)
expected = table(torch.arange(10))
print(t2t_guard.guard_embeddings(table).tables, len(table.weight), torch.equal(table(torch.arange(10)), expected))
for bad in (10, -1):
    try:
        table(torch.tensor([3, bad]))
    except t2t_guard.BadIdError as error:
        print(error)
torch.distributed.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_each_rank_checks_ids_against_the_whole_table(tmp_path):
    import_or_skip("megatron")
    command = [sys.executable, "-c", RANK, (tmp_path / "ranks").as_uri()]
    options = {"stdout": subprocess.PIPE, "text": True, "env": {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}}
    ranks = [subprocess.Popen([*command, rank], **options) for rank in "01"]
    try:
        outputs = [rank.communicate(timeout=200)[0] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    for output in outputs:
        assert "{'VocabParallelEmbedding': 10} 5 True" in output
        assert "input[1] = 10 is not in [0, 10)" in output
        assert "input[1] = -1 is not in [0, 10)" in output
