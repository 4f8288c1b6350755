"""Guesses the ranges that an input's dimensions will keep to, from the shapes that it has had."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Union

from kiln._interface import NodeArg

Ranges = Mapping[str, Sequence[Union[int, tuple[int, int]]]]
Shapes = dict[str, tuple[int, ...]]


def holds(ranges: Ranges, shapes: Shapes) -> bool:
    """A scalar has no entry in `ranges`."""
    return all(
        len(shape) == len(ranges.get(name, ())) and all(map(_is_within, shape, ranges.get(name, ())))
        for name, shape in shapes.items()
    )


def most_elements(ranges: Ranges) -> int:
    return sum(math.prod(each if isinstance(each, int) else each[1] for each in shape) for shape in ranges.values())


def _is_within(size: int, allowed: int | tuple[int, int]) -> bool:
    return size == allowed if isinstance(allowed, int) else allowed[0] <= size <= allowed[1]


def ranges_around(inputs: Sequence[NodeArg], seen: Sequence[Shapes]) -> Ranges | None:
    """Leaves room on both sides of each dimension that has changed. None if no range can hold the last shapes."""
    latest = seen[-1]
    if any(0 in shape for shape in latest.values()):
        return None
    sizes: defaultdict[object, set[int]] = defaultdict(set)
    for shapes in seen:
        for each in inputs:
            shape = shapes[each.name]
            for axis, size in enumerate(shape if len(shape) == len(latest[each.name]) else ()):
                sizes[_identity(each, axis)].add(max(size, 1))
    return {
        each.name: [_range_of(sizes[_identity(each, axis)]) for axis in range(len(latest[each.name]))]
        for each in inputs
        if latest[each.name]
    }


def _identity(declared: NodeArg, axis: int) -> object:
    """Dimensions with one name must have one range."""
    name = declared.shape[axis] if axis < len(declared.shape) else None
    return name if isinstance(name, str) else (declared.name, axis)


def _range_of(sizes: set[int]) -> int | tuple[int, int]:
    """The ends are powers of two, so that another run of the script is likely to find the module in the cache."""
    if len(sizes) == 1:
        return min(sizes)
    return 1 << max(min(sizes).bit_length() - 2, 0), 1 << (max(sizes) * 3 // 2 - 1).bit_length()
