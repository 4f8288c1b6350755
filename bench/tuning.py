"""Tunes models, and prints how much faster they are than untuned.

A model whose log already has a verdict is not tuned again. The two modules are timed in turns, by `kiln bench`.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from engines import kiln, kiln_median_ms
from models import BUILT_IN, FOLDER, MODEL_HELP, Model, find_model
from table import print_header, print_row


def read_records(log: Path) -> list[dict[str, Any]]:
    """Only what is complete: a run that was killed may have left half a line."""
    records = []
    for line in log.read_text("utf-8").splitlines() if log.exists() else []:
        with suppress(json.JSONDecodeError):
            records.append(json.loads(line))
    return records


def tune(model: Model, log: Path, budget: str, options: list[str]) -> None:
    if any(record["kind"] == "verdict" for record in read_records(log)):
        return
    start = time.monotonic()
    page = log.with_suffix(".html")
    summary = kiln(
        "tune", model.path, "--input", model.input, "--log", log, "--budget", budget, "--report", page, *options
    )
    print(f"{model.name}, in {time.monotonic() - start:.1f} s:\n{summary}", file=sys.stderr)


def compile_both(model: Model, log: Path, options: list[str], folder: Path) -> list[Path]:
    modules = [folder / "untuned.kiln", folder / "tuned.kiln"]
    for module, source in zip(modules, ([], ["--log", str(log)]), strict=True):
        kiln("compile", model.path, "-o", module, *options, *source)
    return modules


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run tuning", description=__doc__)
    parser.add_argument("models", metavar="MODEL", nargs="*", default=BUILT_IN, help=MODEL_HELP)
    parser.add_argument("--budget", default="10m", help="for each model")
    parser.add_argument("--folder", type=Path, default=FOLDER.with_name("logs"), help="where logs and reports are kept")
    parser.add_argument("--target", default="host")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each module in each round")
    arguments = parser.parse_args()

    arguments.folder.mkdir(parents=True, exist_ok=True)
    threads = ["--threads", str(arguments.threads)]
    options = ["--target", arguments.target, *threads]
    print_header("Model", "Trials", "Untuned (ms)", "Tuned (ms)", "Gain", "Parts regrouped", "Layouts changed")
    for model in map(find_model, arguments.models):
        log = arguments.folder / f"{model.name}.jsonl"
        tune(model, log, arguments.budget, options)
        records = read_records(log)
        verdicts = [each for each in records if each["kind"] == "verdict"]
        if not verdicts:
            sys.exit(f"error: {model.name}: the tuner came to no verdict; raise --budget")
        with tempfile.TemporaryDirectory() as folder:
            modules = compile_both(model, log, options, Path(folder))
            runs = [[module, "--input", model.input, *threads] for module in modules]
            rounds = [[kiln_median_ms(run, arguments.seconds) for run in runs] for _ in range(arguments.rounds)]
        times = [f"{statistics.median(each):.2f}" for each in zip(*rounds, strict=True)]
        gain = statistics.median(untuned / tuned for untuned, tuned in rounds)
        trials = sum(record["kind"] == "trial" for record in records)
        changes = [str(len(verdicts[-1].get(field, []))) for field in ("grouping", "layouts")]
        print_row(model.name, str(trials), *times, f"{gain:.3f}", *changes)


if __name__ == "__main__":
    main()
