"""Judges the tuner's cost model and search on a thousand measured schedules for each of eight kernels.

The measurements are kept, so an interrupted run goes on, and a later one only replays.
"""

import argparse
import subprocess
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from engines import KILN
from models import FOLDER

# Channels in and out, the input's side, the window, the stride, the groups and the activation.
CONVOLUTIONS = [
    (3, 48, 128, 3, 2, 1, "HardSwish"),
    (64, 64, 28, 3, 1, 1, "Relu"),
    (32, 64, 56, 3, 2, 1, "Relu"),
    (256, 192, 7, 3, 1, 1, "Relu"),
    (128, 128, 14, 3, 1, 4, "Relu"),
    (256, 64, 28, 1, 1, 1, "Relu"),
    (96, 576, 14, 1, 1, 1, "HardSwish"),
]
PRODUCT = (128, 256, 384)


def write_model(path: Path) -> None:
    """Puts each convolution between two poolings, so that its layouts are those inside a network."""
    random = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    inputs: list[onnx.ValueInfoProto] = []
    weights: list[onnx.TensorProto] = []
    outputs = []

    def port(name: str, shape: tuple[int, ...] | None = None) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    def source(*shape: int) -> str:
        inputs.append(port(f"x{len(inputs)}", shape))
        return str(inputs[-1].name)

    def constant(*shape: int) -> str:
        weights.append(numpy_helper.from_array(random.standard_normal(shape, np.float32), f"w{len(weights)}"))
        return str(weights[-1].name)

    def apply(operator: str, *operands: str, **attributes: object) -> str:
        nodes.append(helper.make_node(operator, operands, [f"v{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    for channels, filters, side, window, stride, groups, activation in CONVOLUTIONS:
        value = source(1, channels, side, side)
        if channels > 3:
            value = apply("MaxPool", value, kernel_shape=[1, 1])
        operands = (value, constant(filters, channels // groups, window, window), constant(filters))
        value = apply("Conv", *operands, strides=[stride] * 2, pads=[window // 2] * 4, group=groups)
        outputs.append(port(apply("MaxPool", apply(activation, value), kernel_shape=[1, 1])))
    rows, depth, columns = PRODUCT
    outputs.append(port(apply("Gemm", source(rows, depth), constant(depth, columns), constant(columns))))

    graph = helper.make_graph(nodes, "layers", inputs, outputs, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run search", description=__doc__)
    parser.add_argument("--folder", type=Path, default=FOLDER.with_name("search"), help="where measurements are kept")
    folder = parser.parse_args().folder

    folder.mkdir(parents=True, exist_ok=True)
    write_model(folder / "layers.onnx")
    program = Path(KILN).with_name("search-benchmark")
    for command in ("collect", "replay"):
        subprocess.run([program, command, folder / "layers.onnx", folder / "schedules.jsonl"], check=True)


if __name__ == "__main__":
    main()
