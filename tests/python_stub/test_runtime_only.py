"""The package as the wheel kiln-runtime has it: with no compiler, and beside NumPy alone."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kiln


@pytest.fixture
def python(tmp_path):
    site, package = tmp_path / "site", Path(kiln.__file__).parent
    shutil.copytree(package, site / "kiln", ignore=lambda folder, _: ["kiln"] if Path(folder) != package else [])
    for folder in Path(np.__file__).parents[1].glob("numpy*"):
        (site / folder.name).symlink_to(folder)

    def run(script):
        command = [sys.executable, "-I", "-S", "-c", f"import sys; sys.path.append({str(site)!r})\n{script}"]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    assert "No module named 'onnx'" in run("import onnx").stderr
    return run


def test_runs_a_module(python, subtraction):
    kiln.compile(subtraction, "model.kiln")
    result = python("""
import kiln

kiln.replace_onnxruntime()
import onnxruntime

feeds = {"a": [[5, 1, 9]], "b": [[1, 2, 3]]}
print(kiln.load("model.kiln").run(feeds)[1], onnxruntime.InferenceSession("model.kiln").run(["d"], feeds)[0])
""")
    assert (result.stdout, result.stderr) == ("[[ 4. -1.  6.]] [[ 4. -1.  6.]]\n", "")


def test_what_needs_the_compiler_says_so(python):
    for statement in [
        "kiln.compile('model.onnx')",
        "kiln.quantize('model.onnx', 'int8.onnx', calibrate='.')",
        "kiln.tune('model.onnx', 'log.jsonl')",
        "kiln.InferenceSession('model.onnx')",
        "import kiln.backend",
        "import kiln.farm",
        "kiln._programs.kiln_command()",
    ]:
        result = python(f"import kiln; {statement}")
        assert result.returncode == 1
        assert "needs Kiln's compiler, and this installation has only its runtime" in result.stderr, statement
