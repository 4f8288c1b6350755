"""Each test takes a new process, since replacing `onnxruntime` lasts as long as one."""

import subprocess
import sys
from pathlib import Path

import onnx
import pytest

# What Ultralytics and RapidOCR ask of ONNX Runtime.
CLIENT = """
from importlib import metadata

import onnxruntime
from onnxruntime import GraphOptimizationLevel, InferenceSession, SessionOptions

assert metadata.version("onnxruntime") == metadata.version("onnxruntime-gpu") == onnxruntime.__version__
options = SessionOptions()
options.log_severity_level = 4
options.enable_cpu_mem_arena = False
options.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
session = InferenceSession("model.onnx", sess_options=options, providers=onnxruntime.get_available_providers())
(d,) = session.run(["d"], {"a": [[5, 1, 9]], "b": [[1, 2, 3]]})
print(onnxruntime.get_device(), session.get_outputs()[0].shape, d.tolist())
"""
ANSWER = "CPU ['n', 3] [[4.0, -1.0, 6.0]]\n"
REPLACE = "import kiln; kiln.replace_onnxruntime()\n"


@pytest.fixture(autouse=True)
def _files(_own_folder, subtraction, tmp_path, monkeypatch):
    onnx.save(subtraction, "model.onnx")
    Path("installed").mkdir()
    Path("installed/onnxruntime.py").write_text("__version__ = '1.20.0'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"), prepend=":")


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120)


def test_a_client_runs_after_one_call():
    result = python("-c", REPLACE + CLIENT)
    assert (result.stdout, result.stderr) == (ANSWER, "")


def test_a_client_runs_unchanged_under_the_command():
    result = python("-m", "kiln.as_onnxruntime", sys.executable, "-c", CLIENT + "raise SystemExit(7)")
    assert (result.stdout, result.stderr, result.returncode) == (ANSWER, "", 7)
    assert "error: ./absent: No such file" in python("-m", "kiln.as_onnxruntime", "./absent").stderr


def test_importing_kiln_replaces_nothing():
    assert python("-c", "import kiln, onnxruntime; print(onnxruntime.__version__)").stdout == "1.20.0\n"


def test_options_reach_the_sessions_that_a_client_makes():
    assert "no-such-board" in python("-c", REPLACE.replace("()", "(target='no-such-board')") + CLIENT).stderr


def test_it_is_too_late_once_onnx_runtime_is_imported():
    assert "has already been imported" in python("-c", "import onnxruntime\n" + REPLACE).stderr


def test_failures_have_the_names_that_clients_catch():
    Path("page.onnx").write_text("<!DOCTYPE html><html></html>")
    script = """
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidProtobuf, NoSuchFile

for path in "absent.onnx", "page.onnx":
    try:
        onnxruntime.InferenceSession(path)
    except NoSuchFile:
        print("absent")
    except InvalidProtobuf:
        print("unreadable")
"""
    assert python("-c", REPLACE + script).stdout == "absent\nunreadable\n"
