import json
import shlex
from pathlib import Path

import pytest
import ray

import kiln
import kiln.farm
from kiln._programs import RUNNER

# The first shard to reach its board kills the Ray worker that it runs under.
BOARD = """#!/bin/sh
if mkdir {once} 2>/dev/null; then
  process=$PPID
  until grep -qa '^ray::' "/proc/$process/cmdline"; do
    process=$(awk '/^PPid/ {{print $2}}' "/proc/$process/status") || exit
  done
  kill -9 "$process"
  exit 1
fi
exec {runner} worker
"""


@pytest.fixture
def farm(tmp_path, monkeypatch):
    board = tmp_path / "board"
    board.write_text(BOARD.format(once=shlex.quote(str(tmp_path / "lost")), runner=shlex.quote(str(RUNNER))))
    board.chmod(0o755)
    monkeypatch.setenv("KILN_RUNNER", shlex.quote(str(board)))
    # Keeps Ray to the loopback interface. Without this file it asks cloud providers' metadata services where it runs.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    ray.init(
        address="local", num_cpus=2, resources={"board": 2}, include_dashboard=False, object_store_memory=100 << 20
    )
    yield
    ray.shutdown()


@pytest.mark.usefixtures("farm")
def test_a_farm_tunes_every_kernel_although_a_worker_is_lost(stored, caplog):
    with pytest.raises(kiln.InputError, match="has the resource 'camera'"):
        kiln.farm.tune(stored / "model.onnx", "log.jsonl", resource="camera")

    kiln.farm.tune(stored / "model.onnx", "log.jsonl", seconds=12, threads=1)
    assert "a worker was lost" in caplog.text
    records = [json.loads(line) for line in Path("log.jsonl").read_text().splitlines()]
    assert records[-1]["kind"] == "verdict"
    with caplog.at_level("INFO", "kiln"):
        kiln.compile(stored / "model.onnx", log="log.jsonl", threads=1)
    assert "kernels were searched" in caplog.text
    assert "not tuned" not in caplog.text
