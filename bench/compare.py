"""Times Kiln beside its peers, after checking that all give the same answers.

The engines take turns for several rounds. A model's ratio is the faster peer's time over Kiln's, so above 1 Kiln
is faster. It is taken within each round, which cancels slow drift in the machine's speed; the table has the medians.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from chart import draw_speeds
from converted_engines import Mnn, Ncnn, Tvm
from engines import Engine, Footprint, Kiln, OnnxRuntime, OpenVino, Outputs, Peer, describe_setting
from models import BUILT_IN, MODEL_HELP, Model, find_model
from table import print_header, print_row

TOLERANCE = 2e-3
# Kiln is compared with the fastest of each group.
PEER_GROUPS: dict[str, list[type[Peer]]] = {"server": [OnnxRuntime, OpenVino], "edge": [Ncnn, Mnn], "tvm": [Tvm]}


@dataclass(frozen=True)
class Result:
    """By engine's title. A peer that cannot run the model is missing."""

    times: dict[str, list[float]]
    footprints: dict[str, Footprint]
    compile_seconds: float
    distance_from_floor: float

    def ratio(self, own: str, group: list[type[Peer]]) -> float | None:
        peers = [self.times[peer.title] for peer in group if peer.title in self.times]
        rounds = zip(self.times[own], *peers, strict=True)
        return statistics.median(min(others) / time for time, *others in rounds) if peers else None


def largest_error(actual: Outputs, expected: Outputs) -> float:
    """Relative to the value plus its tensor's typical value, so that cancellation near zero does not count."""
    if [output.shape for output in actual] != [output.shape for output in expected]:
        return np.inf
    errors = [
        np.abs(got - want) / (np.abs(want) + np.abs(want).mean() + 1e-30)
        for got, want in zip(actual, expected, strict=True)
    ]
    return float(np.max([error.max(initial=0) for error in errors]))


def fault_of(engine: Engine, expected: Outputs) -> str | None:
    error = largest_error(engine.outputs(), expected)
    return None if error <= TOLERANCE else f"differs from ONNX Runtime by {error:.1e}"  # NaN fails too.


def working_peers(peers: list[Peer], check: Callable[[Engine], str | None], folder: Path) -> list[Engine]:
    working: list[Engine] = []
    for peer in peers:
        try:
            peer.prepare(folder)
            fault = check(peer)
        except Exception as error:  # Each library has errors of its own, and some crash.
            fault = f"failed: {type(error).__name__}: {str(error).partition(chr(10))[0][:200]}"
        if fault:
            print(f"note: {peer.model.name}: left out {peer.title}, which {fault}", file=sys.stderr)
        else:
            working.append(peer)
    return working


def median_footprint(engine: Engine, rounds: int) -> Footprint:
    """A virtual machine may take several times as long over memory that it has not used lately."""
    return sorted((engine.footprint() for _ in range(rounds)), key=lambda each: each.load_ms)[rounds // 2]


def measure(model: Model, threads: int, peers: list[type[Peer]], arguments: argparse.Namespace) -> Result:
    expected = OnnxRuntime(model, threads).outputs()
    logs = [None, arguments.logs / f"{model.name}.jsonl"] if arguments.logs else [None]
    with tempfile.TemporaryDirectory() as folder:
        own = [Kiln(model, threads, Path(folder), log) for log in logs]
        for kiln in own:
            if fault := fault_of(kiln, expected):
                sys.exit(f"error: {model.name}: {kiln.title} {fault}")
        engines = [
            *own,
            *working_peers(
                [peer(model, threads) for peer in peers], partial(fault_of, expected=expected), Path(folder)
            ),
        ]
        times: dict[str, list[float]] = {engine.title: [] for engine in engines}
        for _ in range(arguments.rounds):
            for engine in engines:
                times[engine.title].append(engine.median_ms(arguments.seconds))
        footprints = {each.title: median_footprint(each, arguments.rounds) for each in engines if arguments.footprint}
        return Result(times, footprints, own[0].compile_seconds, own[0].distance_from_floor(threads))


def cell(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def compare(models: list[Model], threads: int, arguments: argparse.Namespace) -> dict[str, Result]:
    groups = [PEER_GROUPS[name] for name in arguments.peers]
    peers = [peer for group in groups for peer in group]
    own = ["Kiln", "Kiln, tuned"] if arguments.logs else ["Kiln"]
    titles = [*own, *(peer.title for peer in peers)]
    pairs = [(title, group) for title in own for group in groups]
    headings = [f"{' or '.join(peer.title for peer in group)} / {title}" for title, group in pairs]
    print(f"### {threads} thread{'s' if threads > 1 else ''}\n")
    print_header("Model", "Compile (s)", *(f"{title} (ms)" for title in titles), *headings, "Kiln / floor")
    results = {}
    for model in models:
        result = results[model.name] = measure(model, threads, peers, arguments)
        medians = [statistics.median(result.times[title]) if title in result.times else None for title in titles]
        ratios = [result.ratio(*pair) for pair in pairs]
        print_row(
            model.name, f"{result.compile_seconds:.1f}", *map(cell, [*medians, *ratios, result.distance_from_floor])
        )
    columns = [[ratio for result in results.values() if (ratio := result.ratio(*pair))] for pair in pairs]
    means = [statistics.geometric_mean(column) if column else None for column in columns]
    print_row("**Geometric mean**", *[""] * (1 + len(titles)), *map(cell, means), "")
    if arguments.footprint:
        print("\nMilliseconds to the first answer, and megabytes at the peak:\n")
        print_header("Model", *titles)
        for name, result in results.items():
            footprints = map(result.footprints.get, titles)
            print_row(name, *(f"{each.load_ms:.0f}, {each.megabytes:.0f}" if each else "" for each in footprints))
    print()
    return results


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("models", nargs="*", default=BUILT_IN, metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("--threads", type=int, action="append", help="may be repeated (default: 1, then every CPU)")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each engine gets (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=1, help="length of a turn (default: %(default)s)")
    parser.add_argument(
        "--peers",
        nargs="+",
        choices=PEER_GROUPS,
        default=["server", "edge"],
        help="ONNX Runtime and OpenVINO, ncnn and MNN, or Apache TVM (default: server edge)",
    )
    parser.add_argument("--logs", type=Path, metavar="FOLDER", help="also time Kiln with FOLDER/MODEL.jsonl")
    parser.add_argument("--footprint", action="store_true", help="also measure load time and memory")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the results")
    arguments = parser.parse_args()

    models = [find_model(name) for name in arguments.models]
    panels = {}
    for threads in arguments.threads or sorted({1, len(os.sched_getaffinity(0))}):
        panels[threads] = {name: result.times for name, result in compare(models, threads, arguments).items()}
    print(describe_setting([peer for name in arguments.peers for peer in PEER_GROUPS[name]]))
    if arguments.chart:
        draw_speeds(panels, OnnxRuntime.title, arguments.chart)


if __name__ == "__main__":
    main()
