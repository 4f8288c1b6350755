"""Kiln, ONNX Runtime and OpenVINO behind one interface: batch 1, float32, from host inputs to host outputs.

Each call takes a process of its own, so that no engine's idle workers spin during another's turn.
"""

import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from models import Model

Outputs = list[NDArray[Any]]
Result = TypeVar("Result")

KILN = os.environ.get("KILN", "build/bin/kiln")
WARM_UP_RUNS = 3
PROFILED_RUNS = 30

# Neither peer should report usage while it is measured. OpenVINO does without its telemetry if the import fails.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


@dataclass(frozen=True)
class Layer:
    """What an engine runs as one piece."""

    names: list[str]  # Of ONNX nodes, or of tensors that they make.
    implementation: str
    milliseconds: float


class Engine(Protocol):
    def outputs(self) -> Outputs: ...
    def median_ms(self, seconds: float) -> float: ...
    def layers(self) -> list[Layer]: ...


def kiln(*arguments: object) -> str:
    done = subprocess.run([KILN, *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{done.stderr}error: kiln {arguments[0]} ended with status {done.returncode}")
    return done.stdout


def kiln_outputs(arguments: Sequence[object]) -> Outputs:
    with tempfile.TemporaryDirectory() as folder:
        kiln("run", *arguments, "--output-dir", folder)
        count = len(list(Path(folder).iterdir()))
        return [np.load(Path(folder) / f"output_{index}.npy") for index in range(count)]


def kiln_median_ms(arguments: Sequence[object], seconds: float) -> float:
    return float(json.loads(kiln("bench", *arguments, "--seconds", seconds, "--json"))["median_ms"])


def median_ms_of(run: Callable[[], object], seconds: float) -> float:
    for _ in range(WARM_UP_RUNS):
        run()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(times) < 5:
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def onnxruntime_session(model: Path, threads: int, profile: Path | None = None) -> Any:  # noqa: ANN401
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    if profile:
        options.enable_profiling, options.profile_file_prefix = True, str(profile)
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def in_new_process(function: Callable[[], Result]) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function).result()


class Kiln:
    def __init__(self, model: Model, threads: int, folder: Path) -> None:
        """Compiles the model into `folder`."""
        module, start = folder / f"{model.name}.kiln", time.perf_counter()
        kiln("compile", model.path, "-o", module, "--threads", threads)
        self.compile_seconds = time.perf_counter() - start
        self.arguments = [module, "--input", model.input, "--threads", threads]

    def outputs(self) -> Outputs:
        return kiln_outputs(self.arguments)

    def median_ms(self, seconds: float) -> float:
        return kiln_median_ms(self.arguments, seconds)

    def layers(self) -> list[Layer]:
        steps = json.loads(kiln("bench", *self.arguments, "--profile", "--json"))["steps"]
        return [Layer(step["nodes"], step["implementation"], step["median_ms"]) for step in steps]


@dataclass(frozen=True)
class Peer:
    """An engine that is a Python library. The underscored methods run in the new process."""

    model: Model
    threads: int

    def outputs(self) -> Outputs:
        return in_new_process(self._outputs)

    def median_ms(self, seconds: float) -> float:
        return in_new_process(partial(self._median_ms, seconds))

    def layers(self) -> list[Layer]:
        return in_new_process(self._layers)

    def _load(self) -> Callable[[], Outputs]:
        raise NotImplementedError

    def _layers(self) -> list[Layer]:
        raise NotImplementedError

    def _outputs(self) -> Outputs:
        run = self._load()
        return [output.copy() for output in run()]

    def _median_ms(self, seconds: float) -> float:
        return median_ms_of(self._load(), seconds)


class OnnxRuntime(Peer):
    def _session(self, profile: Path | None = None) -> tuple[Any, dict[str, NDArray[Any]]]:
        session = onnxruntime_session(self.model.path, self.threads, profile)
        return session, {session.get_inputs()[0].name: np.load(self.model.input)}

    def _load(self) -> Callable[[], Outputs]:
        session, feed = self._session()
        return partial(session.run, None, feed)

    def _layers(self) -> list[Layer]:
        with tempfile.TemporaryDirectory() as folder:
            session, feed = self._session(profile=Path(folder) / "profile")
            for _ in range(PROFILED_RUNS):
                session.run(None, feed)
            events = json.loads(Path(session.end_profiling()).read_text())
        times = defaultdict(list)
        for event in events:
            if event["name"].endswith("_kernel_time"):
                # A node that was moved to the blocked layout is named after its output.
                name = event["name"].removesuffix("_kernel_time").removesuffix("_nchwc")
                times[name, event["args"]["op_name"]].append(event["dur"] / 1e3)
        return [Layer([name], operator, statistics.median(values)) for (name, operator), values in times.items()]


class OpenVino(Peer):
    def _request(self, *, profile: bool = False) -> tuple[Any, Any]:
        import openvino

        settings = {
            "INFERENCE_NUM_THREADS": self.threads,
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",  # It would otherwise choose bfloat16 where the CPU has it.
            "PERF_COUNT": profile,
        }
        compiled = openvino.Core().compile_model(self.model.path, "CPU", settings)
        request = compiled.create_infer_request()
        request.get_input_tensor().data[...] = np.load(self.model.input)
        return compiled, request

    def _load(self) -> Callable[[], Outputs]:
        _, request = self._request()
        return lambda: list(request.infer(share_outputs=True).values())

    def _layers(self) -> list[Layer]:
        compiled, request = self._request(profile=True)
        for _ in range(PROFILED_RUNS):
            request.infer()
        origins = {
            node.get_friendly_name(): node.get_rt_info()["originalLayersNames"].astype(str).split(",")
            for node in compiled.get_runtime_model().get_ops()
        }
        return [
            Layer([node.node_name, *origins.get(node.node_name, [])], node.exec_type, milliseconds)
            for node in request.profiling_info
            if (milliseconds := 1e3 * node.real_time.total_seconds()) > 0
        ]


def describe_setting(peers: Sequence[str] = ("ONNX Runtime", "OpenVINO")) -> str:
    """The CPU and each engine's version: what a table needs under it."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "Unknown CPU")
    versions = ", ".join(f"{peer} {metadata.version(peer.replace(' ', '').lower())}" for peer in peers)
    return f"{cpu}, {len(os.sched_getaffinity(0))} CPUs; {kiln('--version').strip()}, {versions}; batch 1, float32."
