"""Times a detector's operators on one thread, in Kiln and in ONNX Runtime, after checking that the answers agree.

The engines take turns, and a case's ratio is the median over the rounds of ONNX Runtime's time over Kiln's. What a
call from Python costs ONNX Runtime is measured and taken off its times. The exit status is 1 if a goal is missed.
"""

import argparse
import re
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import onnx

from engines import (
    OnnxRuntime,
    Outputs,
    describe_setting,
    kiln,
    kiln_median_ms,
    kiln_outputs,
    median_ms_of,
    onnxruntime_session,
)
from operator_cases import CASES, Case, Tensors
from table import print_header, print_row

LEAST_MEAN_RATIOS = {"NonMaxSuppression": 1.5, "TopK": 1.5}
MOST_GROWTH = 13  # In time, for ten times the input.
GROWTH_ROUNDS = 15
TOLERANCE = 1e-4  # Of the largest value, because a running sum carries its rounding through zero.


@dataclass(frozen=True)
class Timing:
    case: Case
    ratio: float
    time_again: Callable[[], float]


def write_model(case: Case, inputs: Tensors, path: Path) -> None:
    helper = onnx.helper
    graph = helper.make_graph(
        [helper.make_node(case.operator, [*inputs, *case.constants], case.outputs, **case.attributes)],
        case.operator,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in case.outputs],
        [onnx.numpy_helper.from_array(value, name) for name, value in case.constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


def load_peer(case: Case, inputs: Tensors, model: Path) -> Callable[[], Outputs]:
    """On one thread it has no workers to disturb Kiln's turn, so it can stay in this process."""
    write_model(case, inputs, model)
    return partial(onnxruntime_session(model, threads=1).run, list(case.outputs), inputs)


def call_ms(folder: Path) -> float:
    """What ONNX Runtime takes to do next to nothing."""
    case = Case("Identity", "", lambda: {"x": np.zeros(1, np.float32)})
    return median_ms_of(load_peer(case, case.inputs(), folder / "identity.onnx"), 0.2)


def agree(actual: Outputs, expected: Outputs) -> bool:
    return all(
        got.shape == want.shape
        and np.allclose(got, want, 0, TOLERANCE * np.abs(want).max(initial=0) if want.dtype.kind == "f" else 0)
        for got, want in zip(actual, expected, strict=True)
    )


def measure(case: Case, folder: Path, rounds: int, seconds: float, overhead_ms: float) -> Timing:
    """Prints the case's row."""
    inputs, model, module = case.inputs(), folder / "case.onnx", folder / "case.kiln"
    peer = load_peer(case, inputs, model)
    kiln("compile", model, "-o", module, "--threads", 1)
    arguments: list[object] = [module, "--threads", 1]
    for name, value in inputs.items():
        np.save(folder / f"{name}.npy", value)
        arguments += ["--input", folder / f"{name}.npy"]
    if not agree(kiln_outputs(arguments), peer()):
        sys.exit(f"error: {case.name}: Kiln differs from ONNX Runtime")

    times = [(kiln_median_ms(arguments, seconds), median_ms_of(peer, seconds) - overhead_ms) for _ in range(rounds)]
    own, other = (statistics.median(column) for column in zip(*times, strict=True))
    ratio = statistics.median(theirs / ours for ours, theirs in times)
    print_row(case.operator, case.description, f"{own:.4f}", f"{other:.4f}", f"{ratio:.2f}")
    return Timing(case, ratio, partial(kiln_median_ms, arguments, seconds))


def verdicts(timings: list[Timing]) -> Iterator[tuple[str, bool]]:
    """A finding for each goal, and whether it meets it."""
    for operator, group in groupby(timings, lambda timing: timing.case.operator):
        ratios = [timing.ratio for timing in group]
        mean = statistics.geometric_mean(ratios)
        is_met = mean >= LEAST_MEAN_RATIOS.get(operator, 1) and min(ratios) >= 1
        yield f"{operator}: geometric mean {mean:.2f}, worst {min(ratios):.2f}", is_met
    for small, large in pairwise(timings):
        if small.case.series and small.case.series == large.case.series:
            # In turns, because the machine's speed drifts by more than the goal's margin.
            growth = statistics.median(large.time_again() / small.time_again() for _ in range(GROWTH_ROUNDS))
            yield f"{large.case.name}: {growth:.1f} times the time of a tenth of the input", growth <= MOST_GROWTH


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run operators", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression that picks cases, such as TopK")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each engine gets (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=0.15, help="length of a turn (default: %(default)s)")
    arguments = parser.parse_args()
    cases = [case for case in CASES if re.search(arguments.pattern, case.name, re.IGNORECASE)]
    if not cases:
        parser.error(f"no case matches '{arguments.pattern}'; they have names such as '{CASES[0].name}'")

    print_header("Operator", "Case", "Kiln (ms)", "ONNX Runtime (ms)", "ONNX Runtime / Kiln", text_columns=2)
    with tempfile.TemporaryDirectory() as folder:
        overhead_ms = call_ms(Path(folder))
        timings = [
            measure(case, Path(tempfile.mkdtemp(dir=folder)), arguments.rounds, arguments.seconds, overhead_ms)
            for case in cases
        ]
        findings = list(verdicts(timings))
    print()
    for finding, is_met in findings:
        print(f"- {finding}{'' if is_met else ' (**misses the goal**)'}")
    print(f"\n{describe_setting([OnnxRuntime])}")
    sys.exit(0 if all(is_met for _, is_met in findings) else 1)


if __name__ == "__main__":
    main()
