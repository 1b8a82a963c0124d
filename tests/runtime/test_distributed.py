"""Exchanges between two processes on loopback."""

import pytest
from cluster_processes import start_processes

SCRIPT = """
import sys, time
from pathlib import Path
from vpjax.batch.shards import Shard, initialize_distributed
from vpjax.errors import VpjaxError
from vpjax.runtime import distributed

root = Path(sys.argv[1])
coordinator, shard_text = (flag.partition("=")[2] for flag in sys.argv[2:])
shard = Shard.parse(shard_text)
initialize_distributed(coordinator, shard)
distributed._WAIT_MILLISECONDS = 10
print("first", distributed.gather_from_hosts("first", {"index": shard.index}))
print("late", distributed.run_on_primary_host("late", lambda: time.sleep(0.3) or shard.index))
print("shared", distributed.is_directory_shared(root / "shared"))
print("separate", distributed.is_directory_shared(root / f"home{shard.index}", wait=False))
lookups = iter([False, False])  # as NFS does with a cached failure
exists = distributed.path_checks.exists
distributed.path_checks.exists = lambda path: next(lookups, True) and exists(path)
print("delayed", distributed.is_directory_shared(root / "shared"))
try:
    distributed.synchronize_hosts(f"stage {shard.index}")
except VpjaxError as error:
    print(error)
"""


@pytest.mark.slow
def test_hosts_exchange_values_and_notice_separate_directories_and_stages(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    with start_processes([tmp_path], tmp_path, host_count=2, script=tmp_path / "script.py") as processes:
        assert [process.wait(120) for process in processes] == [0, 0]
    for index in range(2):
        log = (tmp_path / f"{index}.log").read_text()
        assert "first [{'index': 0}, {'index': 1}]\nlate 0\nshared True\nseparate False\ndelayed True\n" in log
        assert f"Host {index} is at `stage {index}` while host {1 - index} is at `stage {1 - index}`" in log
    assert not list(tmp_path.rglob(".probe-*"))
