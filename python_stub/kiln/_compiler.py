"""`compile`, `quantize` and `tune`, which turn their arguments into the `kiln` command's."""

from __future__ import annotations

import json
import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict, Union, cast, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from kiln._errors import InputError
from kiln._model import Array, Model, PathLike
from kiln._programs import require_compiler, run_compiler
from kiln._ranges import Ranges

if TYPE_CHECKING:
    from typing_extensions import Unpack


@runtime_checkable
class Serializable(Protocol):
    """Such as `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802


OnnxModel = Union[PathLike, bytes, Serializable]
# A folder of files, or each sample's one array, or its arrays by name.
Samples = Union[PathLike, Iterable[Union[ArrayLike, Mapping[str, ArrayLike]]]]


class CompileOptions(TypedDict, total=False):
    """The keywords that decide a model's kernels. They mean what the command's options do."""

    target: PathLike
    threads: int
    precision: Literal["fp32", "fp16", "bf16", "int8"]
    keep_fp32: Sequence[str]
    shapes: Ranges
    constants: Mapping[str, ArrayLike]
    outputs: Sequence[str]
    cpu_ops: Sequence[str]
    winograd: bool


class PictureOptions(TypedDict, total=False):
    """How a picture becomes a tensor. They mean what the command's options do, and a pair is a height and a width."""

    resize: int | tuple[int, int]
    interpolation: Literal["bilinear", "bicubic"]
    crop: int | tuple[int, int]
    fit: Literal["stretch", "letterbox", "crop"]
    fill: int
    bgr: bool
    scale: float
    mean: float | Sequence[float]
    std: float | Sequence[float]
    layout: Literal["nchw", "nhwc"]


class CameraOptions(TypedDict, total=False):
    """What a module does before and after its model. They mean what the command's options do."""

    frame: str
    yuv_matrix: Literal["bt601", "bt709"]
    yuv_range: Literal["limited", "full"]
    detect: Literal["auto", "yolov5", "yolov8", "yolox", "ssd", "model"]
    min_score: float
    iou: float
    max_boxes: int
    box_outputs: Sequence[str]
    box_format: Literal["xyxy", "yxyx", "cxcywh"]
    box_fractions: bool
    labels: PathLike | Sequence[str]


class ModuleOptions(CompileOptions, CameraOptions, total=False):
    """The keywords of `compile`."""


def compile(
    model: OnnxModel,
    output: PathLike | None = None,
    *,
    inputs: Mapping[str, ArrayLike] | None = None,
    log: PathLike | None = None,
    calibrate: Samples | None = None,
    max_error: float | None = None,
    pictures: PictureOptions | None = None,
    **options: Unpack[ModuleOptions],
) -> Model:
    """Compiles a model, and writes the module to `output` if that is given.

    `inputs` are examples that fix open dimensions. One whose values decide a shape is compiled in, and the result does
    not take it. `log` is a file from `tune`. The rest are as for `quantize`, and serve `precision="int8"` or `"fp16"`.
    With a `frame`, `pictures` is compiled in.
    """
    require_compiler("kiln.compile")
    check_options(options, ModuleOptions)
    camera = {name: value for name, value in options.items() if name in CameraOptions.__annotations__}
    rest = cast(CompileOptions, {name: value for name, value in options.items() if name not in camera})
    with tempfile.TemporaryDirectory(prefix="kiln-") as name:
        scratch = Path(name)
        module = scratch / "model.kiln" if output is None else Path(output).absolute()
        arguments = [*_tensor_arguments("--input", inputs or {}, scratch)]
        arguments += [*_calibration_arguments(calibrate, max_error, scratch), *_picture_arguments(pictures or {})]
        arguments += _camera_arguments(camera, scratch)
        if log is not None:
            arguments.append(f"--log={os.fspath(log)}")
        run_compiler(["compile", f"--output={module}", *arguments, *_model_arguments(model, rest, scratch)])
        # A count for another machine's cores would oversubscribe this one.
        return Model(module, threads=min(options.get("threads", 0), len(os.sched_getaffinity(0))))


def quantize(
    model: OnnxModel,
    output: PathLike,
    *,
    calibrate: Samples,
    max_error: float | None = None,
    pictures: PictureOptions | None = None,
    report: PathLike | None = None,
    **options: Unpack[CompileOptions],
) -> None:
    """Writes an int8 ONNX model, and logs how it compares with the float one.

    Of the options it takes `target`, `keep_fp32`, `shapes` and `constants`.
    """
    require_compiler("kiln.quantize")
    with tempfile.TemporaryDirectory(prefix="kiln-") as name:
        scratch = Path(name)
        arguments = [*_calibration_arguments(calibrate, max_error, scratch), *_picture_arguments(pictures or {})]
        if report is not None:
            arguments.append(f"--report={os.fspath(report)}")
        run_compiler(
            ["quantize", f"--output={os.fspath(output)}", *arguments, *_model_arguments(model, options, scratch)]
        )


def tune(
    model: OnnxModel,
    log: PathLike,
    *,
    budget: str | float = "10m",
    runners: Sequence[str] = (),
    shard: tuple[int, int] | None = None,
    **options: Unpack[CompileOptions],
) -> None:
    """Searches for faster schedules and appends them to `log`. A `budget` is seconds, or text such as "1.5h"."""
    require_compiler("kiln.tune")
    arguments = [f"--log={os.fspath(log)}", f"--budget={budget if isinstance(budget, str) else f'{budget:f}s'}"]
    arguments += [f"--runner={runner}" for runner in _listed(runners)]
    if shard is not None:
        arguments.append(f"--shard={shard[0]}/{shard[1]}")
    with tempfile.TemporaryDirectory(prefix="kiln-") as scratch:
        run_compiler(["tune", *arguments, *_model_arguments(model, options, Path(scratch))])


def check_options(
    options: CompileOptions | PictureOptions, kind: type = CompileOptions, but: Sequence[str] = ()
) -> None:
    known = [name for name in kind.__annotations__ if name not in but]
    if unknown := options.keys() - known:
        raise InputError(f"there is no option '{min(unknown)}'\n  choose from {', '.join(known)}")


def _listed(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _sizes(dimension: int | tuple[int, int]) -> str:
    return "..".join(map(str, dimension)) if isinstance(dimension, (tuple, list)) else str(dimension)


def _model_arguments(model: OnnxModel, options: CompileOptions, scratch: Path) -> Iterator[str]:
    check_options(options)
    if "target" in options:
        target = options["target"]
        yield f"--target={target if isinstance(target, str) else Path(target).absolute()}"
    if options.get("threads"):
        yield f"--threads={options['threads']}"
    if "precision" in options:
        yield f"--precision={options['precision']}"
    if not options.get("winograd", True):
        yield "--no-winograd"
    yield from (f"--shape={name}:[{','.join(map(_sizes, shape))}]" for name, shape in options.get("shapes", {}).items())
    yield from (f"--outputs={name}" for name in _listed(options.get("outputs", ())))
    yield from (f"--keep-fp32={name}" for name in _listed(options.get("keep_fp32", ())))
    yield from (f"--cpu-ops={name}" for name in _listed(options.get("cpu_ops", ())))
    yield from _tensor_arguments("--const", options.get("constants", {}), scratch)

    if isinstance(model, (bytes, Serializable)):
        path = scratch / "model.onnx"
        path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        yield str(path)
    else:
        yield str(Path(model).absolute())


def _picture_arguments(options: PictureOptions) -> Iterator[str]:
    check_options(options, PictureOptions)
    for name, value in options.items():
        if name != "bgr":
            separator = "x" if name in ("resize", "crop") else ","
            yield f"--{name}={separator.join(map(str, np.ravel(np.asarray(value))))}"
        elif value:
            yield "--bgr"


def _camera_arguments(options: Mapping[str, Any], scratch: Path) -> Iterator[str]:
    for name, value in options.items():
        if name == "box_fractions":
            yield "--box-fractions" if value else "--box-pixels"
        elif name == "box_outputs":
            yield from (f"--box-outputs={output}" for output in _listed(value))
        elif name == "labels" and not isinstance(value, (str, os.PathLike)):
            # A name may have a comma, and a file keeps it whole.
            (scratch / "labels.json").write_text(json.dumps(list(value)))
            yield f"--labels={scratch / 'labels.json'}"
        else:
            yield f"--{name.replace('_', '-')}={value}"


def _calibration_arguments(samples: Samples | None, max_error: float | None, scratch: Path) -> Iterator[str]:
    if max_error is not None:
        yield f"--max-error={max_error}"
    if isinstance(samples, (str, os.PathLike)):
        yield f"--calibrate={os.fspath(samples)}"
    elif samples is not None:
        folder = scratch / "samples"
        folder.mkdir()
        for index, sample in enumerate(samples):
            arrays = sample if isinstance(sample, Mapping) else {"arr_0": sample}
            # `np.savez` would take an input called "file" for its own parameter.
            with zipfile.ZipFile(folder / f"{index:06}.npz", "w") as archive:
                for name, value in arrays.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                        np.save(file, _numbers(name, value))
        yield f"--calibrate={folder}"


def _numbers(name: str, value: ArrayLike) -> Array:
    array = np.asarray(value)
    if array.dtype.hasobject:
        raise InputError(f"'{name}' holds Python objects, such as strings\n  Kiln takes only arrays of numbers")
    return array


def _tensor_arguments(option: str, tensors: Mapping[str, ArrayLike], scratch: Path) -> Iterator[str]:
    for index, (name, value) in enumerate(tensors.items()):
        path = scratch / f"{option.lstrip('-')}-{index}.npy"
        np.save(path, _numbers(name, value))
        yield f"{option}={name}={path}"
