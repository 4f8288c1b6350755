"""The single operators that `bench/run operators` times, with inputs like those that a detector gives them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]

NO_LIMIT = 2**63 - 1


@dataclass(frozen=True)
class Case:
    operator: str
    description: str
    inputs: Callable[[], Tensors]  # Some are large, so they are made only when the case runs.
    constants: Tensors = field(default_factory=dict)  # The node's further inputs.
    attributes: dict[str, object] = field(default_factory=dict)
    outputs: tuple[str, ...] = ("y",)
    series: str = ""  # Each case of a series has ten times the input of the one before.

    @property
    def name(self) -> str:
        return f"{self.operator} {self.description}"


def describe(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def noise(shape: tuple[int, ...], dtype: str = "float32") -> Tensors:
    return {"x": (100 * np.random.default_rng(0).standard_normal(shape)).astype(dtype)}


def detections(count: int, classes: int) -> Tensors:
    """Boxes that cluster around objects. A box scores well only for its object's class, and if it fits closely."""
    random = np.random.default_rng(0)
    objects = max(count // 200, 20)
    owner = random.integers(objects, size=count)
    size = np.exp(random.uniform(np.log(16), np.log(256), (objects, 2)))[owner]
    error = random.normal(0, 0.2, (count, 4))
    centre = random.uniform(0, 1024, (objects, 2))[owner] + size * error[:, :2]
    half = size * np.exp(error[:, 2:]) / 2
    scores = 1 / (1 + np.exp(-random.normal(-9, 1.5, (classes, count))))
    fit = np.exp(-8 * np.square(error).sum(axis=1)) * random.uniform(0.3, 1, objects)[owner]
    scores[random.integers(classes, size=objects)[owner], np.arange(count)] = fit
    boxes = np.concatenate([centre - half, centre + half], axis=1)
    return {"boxes": boxes[None].astype(np.float32), "scores": scores[None].astype(np.float32)}


def regions(channels: int, side: int, count: int) -> Tensors:
    random = np.random.default_rng(0)
    size = np.exp(random.uniform(np.log(side / 16), np.log(side / 2), (count, 2)))
    corner = random.uniform(0, side - size)
    boxes = np.concatenate([corner, corner + size], axis=1).astype(np.float32)
    return {**noise((1, channels, side, side)), "boxes": boxes, "images": np.zeros(count, np.int64)}


def suppression_cases() -> Iterator[Case]:
    # As detectors are deployed, as they are evaluated, and as torchvision exports them.
    for limit, overlap, score in [(100, 0.5, 0.25), (300, 0.65, 0.001), (NO_LIMIT, 0.5, None)]:
        constants = {"limit": np.array([limit]), "overlap": np.array([overlap], np.float32)}
        if score:
            constants["score"] = np.array([score], np.float32)
        settings = f"score > {score}, at most {limit}" if score else "no threshold or limit"
        for classes in (1, 80):
            for count in (1_000, 10_000, 100_000):
                if score or count * classes <= 100_000:
                    description = f"{count} boxes, {classes} class{'es' if classes > 1 else ''}, {settings}"
                    yield Case("NonMaxSuppression", description, partial(detections, count, classes), constants)


def top_cases() -> Iterator[Case]:
    def case(shape: tuple[int, ...], k: int, axis: int = -1, series: str = "") -> Case:
        description = f"{describe(shape)}, k = {k}" + (f", axis {axis}" if axis >= 0 else "")
        constants = {"k": np.array([k])}
        return Case("TopK", description, partial(noise, shape), constants, {"axis": axis}, ("values", "places"), series)

    yield from (case((1, 1_000), 5), case((1, 8_400), 300), case((1, 100_000), 1), case((1, 100_000), 1_000))
    yield from (case((1, 1_000_000), 100), case((1, 100_000), 50_000), case((90, 3_234), 300))
    yield from (case((8_400, 80), 1), case((1_000, 1_000), 10), case((10_000, 16), 16), case((1_000, 256), 8, axis=0))
    yield case((100, 1_000), 1_000)
    yield from (case((length,), length, series="sort") for length in (10_000, 100_000, 1_000_000))


def sum_cases() -> Iterator[Case]:
    def case(shape: tuple[int, ...], axis: int, dtype: str = "float32", series: str = "", **flags: object) -> Case:
        description = ", ".join([f"{dtype} {describe(shape)}", f"axis {axis}", *flags])
        return Case("CumSum", description, partial(noise, shape, dtype), {"axis": np.array(axis)}, flags, series=series)

    yield from (case((length,), 0, series="scan") for length in (10_000, 100_000, 1_000_000))
    yield from (case((1_000, 1_000), 0), case((1_000, 1_000), 1), case((100_000, 3), 0), case((100_000, 3), 1))
    yield from (case((8, 64, 1_500), 1, reverse=1), case((100_000,), 0, "int64", exclusive=1, reverse=1))


def region_cases() -> Iterator[Case]:
    for channels, side, count, bins, samples, mode in [
        (256, 50, 100, 7, 2, "avg"),
        (256, 200, 300, 7, 2, "avg"),
        (256, 100, 10, 14, 2, "avg"),
        (256, 50, 100, 7, 0, "avg"),
        (64, 50, 100, 7, 2, "max"),
        (3, 400, 20, 56, 0, "avg"),
    ]:
        description = (
            f"{channels}x{side}x{side}, {count} regions, {bins}x{bins}, {samples or 'adaptive'} samples, {mode}"
        )
        attributes = {"output_height": bins, "output_width": bins, "sampling_ratio": samples, "mode": mode}
        yield Case("RoiAlign", description, partial(regions, channels, side, count), attributes=attributes)


CASES = [*suppression_cases(), *top_cases(), *sum_cases(), *region_cases()]
