"""Tunes models, and prints how much faster they are than untuned, with and without the graph tuner's layouts.

A model whose log already has a verdict is not tuned again. The three modules are timed in turns, by `kiln bench`.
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


def compile_variants(model: Model, log: Path, options: list[str], folder: Path) -> list[Path]:
    """Untuned, with schedules only, and with all that the log has."""
    plain = folder / "schedules.jsonl"
    plain.write_text("".join(json.dumps(each) + "\n" for each in read_records(log) if not each.get("layouts")), "utf-8")
    modules = [folder / f"{name}.kiln" for name in ("untuned", "schedules", "layouts")]
    for module, source in zip(modules, ([], ["--log", str(plain)], ["--log", str(log)]), strict=True):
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
    print_header("Model", "Trials", "Untuned (ms)", "Gain, schedules", "Gain, with the graph tuner", "Layers moved")
    for model in map(find_model, arguments.models):
        log = arguments.folder / f"{model.name}.jsonl"
        tune(model, log, arguments.budget, options)
        records = read_records(log)
        verdicts = [each for each in records if each["kind"] == "verdict"]
        if not verdicts:
            sys.exit(f"error: {model.name}: the tuner came to no verdict; raise --budget")
        moved = len(verdicts[-1].get("layouts", []))
        with tempfile.TemporaryDirectory() as folder:
            modules = compile_variants(model, log, options, Path(folder))[: 3 if moved else 2]
            runs = [[module, "--input", model.input, *threads] for module in modules]
            rounds = [[kiln_median_ms(run, arguments.seconds) for run in runs] for _ in range(arguments.rounds)]
        gains = [f"{statistics.median(times[0] / times[i] for times in rounds):.3f}" for i in (1, -1)]
        untuned = statistics.median(times[0] for times in rounds)
        trials = sum(record["kind"] == "trial" for record in records)
        print_row(model.name, str(trials), f"{untuned:.2f}", *gains, str(moved))


if __name__ == "__main__":
    main()
