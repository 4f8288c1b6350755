"""Compares Kiln with ONNX Runtime, its graph rewrites off, on seeded random graphs.

A graph that fails is kept, with its inputs, as SEED.onnx and SEED.npz. Options after `--` go to `kiln verify`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from engines import KILN
from random_nodes import OPSET, Array, Dice, Node, Shape, random_node

MOST_ELEMENTS = 200_000


def run_onnxruntime(model: Any, inputs: dict[str, Array]) -> list[Array]:  # noqa: ANN401
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return list(onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs))


class Graph:
    def __init__(self, dice: Dice) -> None:
        self.dice = dice
        self.nodes: list[Any] = []
        self.constants: dict[str, Array] = {}
        self.inputs: dict[str, Array] = {}
        self.values: dict[str, Array] = {}
        sides = dice.several(dice.pick(1, 2, 2, 2, 3), 1, dice.pick(6, 12, 30))
        self.add_input((dice.pick(1, 1, 2), dice.pick(1, 3, 8, 16, 20), *sides))

    def add_input(self, shape: Shape) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs[name] = self.values[name] = self.dice.floats(*shape)
        return name

    def name_of(self, operand: Array | Shape | None) -> str:
        if operand is None:
            return ""
        if isinstance(operand, tuple):
            known = [name for name, value in self.values.items() if value.shape == operand]
            return str(self.dice.pick(*known)) if known else self.add_input(operand)
        name = f"c{len(self.constants)}"
        self.constants[name] = operand
        return name

    def try_to_add(self, first: str, node: Node) -> None:
        """Only a node whose result is tame stays, because rounding decides any other comparison."""
        name = f"v{len(self.nodes)}"
        proto = onnx.helper.make_node(node.op_type, [first, *map(self.name_of, node.inputs)], [name], **node.attributes)
        operands = {each: self.values[each] for each in proto.input if each in self.values}
        try:
            (result,) = run_onnxruntime(self.model([proto], operands, [name]), operands)
        except Exception:  # Its exceptions share no narrower base.
            return
        if 0 < result.size <= MOST_ELEMENTS and 0.05 < np.abs(result).max() < 50:
            self.nodes.append(proto)
            self.values[name] = result

    def model(self, nodes: list[Any], inputs: dict[str, Array], outputs: list[str]) -> Any:  # noqa: ANN401
        used = {name for node in nodes for name in node.input}
        describe = partial(onnx.helper.make_tensor_value_info, elem_type=onnx.TensorProto.FLOAT)
        graph = onnx.helper.make_graph(
            nodes,
            "random",
            [describe(name, shape=value.shape) for name, value in inputs.items()],
            [describe(name, shape=None) for name in outputs],
            [onnx.numpy_helper.from_array(value, name) for name, value in self.constants.items() if name in used],
        )
        return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", OPSET)], ir_version=10)


def failure_of(seed: int, options: list[str], folder: Path) -> str | None:
    dice = Dice(seed)
    graph = Graph(dice)
    length = dice.between(1, 10)
    while len(graph.nodes) < length:
        first = dice.pick(*list(graph.values)[-2:])
        graph.try_to_add(first, random_node(dice, graph.values[first].shape))
    used = {name for node in graph.nodes for name in node.input}
    outputs = [node.output[0] for node in graph.nodes if node.output[0] not in used]
    model = graph.model(graph.nodes, graph.inputs, outputs)

    files = [folder / f"{seed}{suffix}" for suffix in (".onnx", ".npz", ".expected.npz")]
    onnx.save(model, files[0])
    arrays: list[dict[str, Any]] = [graph.inputs, dict(zip(outputs, run_onnxruntime(model, graph.inputs), strict=True))]
    for file, named in zip(files[1:], arrays, strict=True):
        np.savez(file, **named)
    command = [KILN, "verify", str(files[0]), "--input", str(files[1]), "--expect", str(files[2]), *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        return f"seed {seed}: status {done.returncode}\n{done.stdout}{done.stderr}"
    for file in files:
        file.unlink()
    return None


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run random_graphs", description=__doc__)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("options", nargs="*")
    arguments = parser.parse_args()

    folder = Path(tempfile.mkdtemp(prefix="kiln-random-"))
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.count)
    failures = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for failure in pool.map(partial(failure_of, options=arguments.options, folder=folder), seeds):
            if failure:
                failures += 1
                print(failure, flush=True)
    print(
        f"{len(seeds) - failures} of {len(seeds)} graphs agree" + (f"; the others are in {folder}" if failures else "")
    )
    if not failures:
        folder.rmdir()
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
