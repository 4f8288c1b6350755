"""Measures how the time and memory of `kiln compile` grow with a graph's nodes, for several shapes of graph."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.helper import make_node

from engines import KILN
from table import print_header, print_row

CHANNELS = 8
Nodes = Iterator[Any]  # They read v0, and the weights w0, w1 and so on.


def elementwise(count: int) -> Nodes:
    for k in range(count):
        op_type, *others = [("Add", "v0"), ("Tanh",), ("Mul", "v0"), ("Relu",)][k % 4]
        yield make_node(op_type, [f"v{k}", *others], [f"v{k + 1}"])


def movement(count: int) -> Nodes:
    for k in range(count):
        op_type, attributes = [("Transpose", {"perm": [0, 2, 3, 1]}), ("Identity", {}), ("Softmax", {})][k % 3]
        yield make_node(op_type, [f"v{k}"], [f"v{k + 1}"], **attributes)


def residual(count: int) -> Nodes:
    for k in range(0, count, 4):
        yield make_node("Conv", [f"v{k}", f"w{k}"], [f"v{k + 1}"], pads=[1] * 4)
        yield make_node("Relu", [f"v{k + 1}"], [f"v{k + 2}"])
        yield make_node("Conv", [f"v{k + 2}", f"w{k + 1}"], [f"v{k + 3}"], pads=[1] * 4)
        yield make_node("Add", [f"v{k + 3}", f"v{k}"], [f"v{k + 4}"])


def wide(count: int) -> Nodes:
    for k in range(0, count, 4):
        for branch in "abc":
            yield make_node(
                "Conv", ["v0" if branch == "a" else f"v{k}", f"w{k}{branch}"], [f"{branch}{k}"], pads=[1] * 4
            )
        yield make_node("Sum", [f"{branch}{k}" for branch in "abc"], [f"v{k + 4}"])


def nested_skips(count: int) -> Nodes:
    """As in a U-Net, half of the values are alive at once."""
    for k in range(count):
        down = k < count // 2
        inputs = [f"v{k}"] if down else [f"v{k}", f"v{count - 1 - k}"]
        yield make_node("Softmax" if down else "MatMul", inputs, [f"v{k + 1}"])


FAMILIES: dict[str, Callable[[int], Nodes]] = {
    each.__name__: each for each in (elementwise, movement, residual, wide, nested_skips)
}


def save(nodes: list[Any], path: Path) -> None:
    generator = np.random.default_rng(0)
    names = sorted({name for node in nodes for name in node.input if name.startswith("w")})
    weights = [generator.standard_normal((CHANNELS, CHANNELS, 3, 3), np.float32) / 20 for _ in names]
    graph = onnx.helper.make_graph(
        nodes,
        "scaling",
        [onnx.helper.make_tensor_value_info("v0", onnx.TensorProto.FLOAT, [1, CHANNELS, 8, 8])],
        [onnx.helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, None)],
        list(map(onnx.numpy_helper.from_array, weights, names)),
    )
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)]), path)


def seconds_and_mebibytes(nodes: list[Any], target: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        model, usage = Path(folder, "model.onnx"), Path(folder, "usage")
        save(nodes, model)
        command = [KILN, "compile", str(model), "--target", target, "-o", f"{folder}/model.kiln"]
        start = time.perf_counter()
        status = subprocess.run(
            ["/usr/bin/time", "-f", "%M", "-o", str(usage), *command], stdout=subprocess.DEVNULL, check=False
        ).returncode
        if status != 0:
            sys.exit(f"error: kiln compile ended with status {status} on {len(nodes)} nodes")
        return time.perf_counter() - start, int(usage.read_text()) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run scaling", description=__doc__)
    parser.add_argument("families", metavar="FAMILY", nargs="*", default=list(FAMILIES), help=", ".join(FAMILIES))
    parser.add_argument(
        "--nodes", type=int, default=2000, help="of the smaller graph; the larger has ten times as many"
    )
    parser.add_argument("--target", default="host")
    arguments = parser.parse_args()

    print_header("Graph", "Seconds", "Ten times the nodes", "Growth", "MiB", "Ten times the nodes", "Growth")
    for name in arguments.families:
        sizes = (arguments.nodes, 10 * arguments.nodes)
        costs = [seconds_and_mebibytes(list(FAMILIES[name](count)), arguments.target) for count in sizes]
        cells = [f"{value:.1f}" for small, large in zip(*costs, strict=True) for value in (small, large, large / small)]
        print_row(name, *cells)


if __name__ == "__main__":
    main()
