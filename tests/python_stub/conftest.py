from pathlib import Path

import onnx
import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def stored():
    return ROOT / "tests" / "deploy" / "stored"


@pytest.fixture
def parse():
    return lambda graph: onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {graph}')


@pytest.fixture
def subtraction(parse):
    return parse("(float[n, 3] a, float[n, 3] b) => (float[n, 3] y, float[n, 3] d) { d = Sub(a, b) y = Relu(d) }")
