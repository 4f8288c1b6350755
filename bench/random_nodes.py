"""Random ONNX nodes for a given input, with awkward attributes. ONNX Runtime weeds out the invalid ones."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
OPSET = 23


@dataclass
class Node:
    op_type: str
    # After the first. An array is a constant, and a shape asks for some value that has it.
    inputs: list[Array | Shape | None] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)


class Dice:
    def __init__(self, seed: int) -> None:
        self.generator = np.random.default_rng(seed)

    def between(self, least: int, most: int) -> int:
        return int(self.generator.integers(least, most + 1))

    def several(self, count: int, least: int, most: int) -> list[int]:
        return [self.between(least, most) for _ in range(count)]

    def pick(self, *choices: Any) -> Any:  # noqa: ANN401
        return choices[self.between(0, len(choices) - 1)]

    def floats(self, *shape: int, scale: float = 1) -> Array:
        return np.asarray(self.generator.standard_normal(shape) * scale, np.float32)

    def axis(self, shape: Shape) -> int:
        return self.between(-len(shape), len(shape) - 1)

    def broadcastable(self, shape: Shape) -> Shape:
        return tuple(self.pick(side, side, 1) for side in shape[self.between(0, len(shape)) :])


def integers(*values: int) -> Array:
    return np.array(values, np.int64)


def unary(dice: Dice, _: Shape) -> Node:
    names = "Abs Asinh Atan Cos Elu Erf Gelu HardSigmoid HardSwish LeakyRelu Mish Neg Relu Sigmoid Sin Softplus Tanh"
    return Node(dice.pick(*names.split()))


def binary(dice: Dice, shape: Shape) -> Node:
    other = dice.pick(shape, dice.broadcastable(shape))
    return Node(dice.pick("Add", "Sub", "Mul", "Max", "Min", "PRelu"), [dice.pick(other, other, dice.floats(*other))])


def window(dice: Dice, kernel: list[int]) -> dict[str, Any]:
    return {
        "strides": [dice.pick(1, 1, 2) for _ in kernel],
        "pads": [dice.between(0, side // 2) for side in kernel + kernel],
        "dilations": [dice.pick(1, 1, 1, 2) for _ in kernel],
    }


def convolution(dice: Dice, shape: Shape) -> Node:
    rank, channels = len(shape) - 2, shape[1]
    kernel = dice.pick([1] * rank, [3] * rank, dice.several(rank, 1, 5))
    groups = dice.pick(1, 1, channels, int(np.gcd(channels, 2)))
    filters = groups * (dice.pick(1, 1, 2) if groups > 2 else dice.pick(1, 3, 8, 16, 24, 37))
    scale = float(channels // groups * np.prod(kernel)) ** -0.5
    attributes = {"group": groups, **window(dice, kernel)}
    if dice.pick(True, False, False, False):
        weights = dice.floats(channels, filters // groups, *kernel, scale=scale)
        return Node("ConvTranspose", [weights, dice.floats(filters)], attributes)
    weights = dice.floats(filters, channels // groups, *kernel, scale=scale)
    return Node("Conv", [weights, dice.pick(None, dice.floats(filters))], attributes)


def pooling(dice: Dice, shape: Shape) -> Node:
    kernel = [dice.between(1, min(side, 3)) for side in shape[2:]]
    attributes = {"kernel_shape": kernel, **window(dice, kernel), "dilations": [1] * len(kernel)}
    return dice.pick(  # type: ignore[no-any-return]
        Node("MaxPool", [], {**attributes, "ceil_mode": dice.pick(0, 1)}),
        Node("AveragePool", [], {**attributes, "count_include_pad": dice.pick(0, 1)}),
        Node("GlobalAveragePool"),
    )


def product(dice: Dice, shape: Shape) -> Node:
    right = (*dice.broadcastable(shape[:-2]), shape[-1], dice.between(1, 40))
    operand = dice.pick(right, dice.floats(*right, scale=shape[-1] ** -0.5))
    if len(right) == 2 and dice.pick(True, False):
        return Node("Einsum", [operand], {"equation": dice.pick("...i,ij->...j", "...i,ij->j...", "...i,ij->...i")})
    return Node("MatMul", [operand])


def reduction(dice: Dice, shape: Shape) -> Node:
    name = dice.pick("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceLogSumExp")
    axes = {dice.between(0, len(shape) - 1) for _ in range(2)}
    return Node(name, [integers(*axes)], {"keepdims": dice.pick(0, 1)})


def along_an_axis(dice: Dice, shape: Shape) -> Node:
    axis = dice.axis(shape)
    scale = dice.floats(*shape[axis:])
    return dice.pick(  # type: ignore[no-any-return]
        Node(dice.pick("Softmax", "LogSoftmax"), [], {"axis": axis}),
        Node(dice.pick("LayerNormalization", "RMSNormalization"), [scale], {"axis": axis, "epsilon": 0.01}),
        Node("CumSum", [np.array(axis)], {"reverse": dice.pick(0, 1), "exclusive": dice.pick(0, 1)}),
        Node("Gather", [integers(*dice.several(dice.between(1, 9), -shape[axis], shape[axis] - 1))], {"axis": axis}),
        Node("Concat", [shape] * dice.between(1, 2), {"axis": dice.pick(axis, 1)}),
        Node("Slice", [integers(each) for each in (*dice.several(2, -9, 9), axis, dice.pick(1, 1, 2, -1))]),
    )


def movement(dice: Dice, shape: Shape) -> Node:
    pads = [dice.between(0, min(side - 1, 2)) for side in shape + shape]
    return dice.pick(  # type: ignore[no-any-return]
        Node("Transpose", [], {"perm": dice.generator.permutation(len(shape)).tolist()}),
        Node("Reshape", [dice.generator.permutation(shape)]),
        Node("Flatten", [], {"axis": dice.axis(shape)}),
        Node("Unsqueeze", [integers(dice.axis(shape))]),
        Node("Pad", [integers(*pads)], {"mode": dice.pick("constant", "reflect", "edge")}),
        Node("Tile", [integers(*dice.several(len(shape), 1, 2))]),
        Node("Trilu", [np.array(dice.between(-2, 2))], {"upper": dice.pick(0, 1)}),
    )


def resampling(dice: Dice, shape: Shape) -> Node:
    scales = np.array([1, 1] + [dice.pick(0.5, 1, 2, 2, 4) for _ in shape[2:]], np.float32)
    sampling = {"padding_mode": dice.pick("zeros", "border", "reflection"), "align_corners": dice.pick(0, 1)}
    return dice.pick(  # type: ignore[no-any-return]
        Node("Resize", [None, scales], {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}),
        Node("Resize", [None, scales], {"mode": dice.pick("linear", "cubic")}),
        Node("GridSample", [dice.floats(shape[0], *dice.several(len(shape) - 2, 1, 6), len(shape) - 2)], sampling),
    )


def recurrent(dice: Dice, shape: Shape) -> Node:
    name, gates = dice.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction, hidden = dice.pick("forward", "reverse", "bidirectional"), dice.between(1, 9)
    rows = (2 if direction == "bidirectional" else 1, gates * hidden)
    weights: list[Array | Shape | None] = [dice.floats(*rows, each, scale=0.3) for each in (shape[-1], hidden)]
    return Node(name, [*weights, dice.floats(rows[0], 2 * rows[1])], {"direction": direction, "hidden_size": hidden})


Maker = Callable[[Dice, Shape], Node]


def random_node(dice: Dice, shape: Shape) -> Node:
    makers: list[Maker] = [unary, binary]
    if shape:
        makers += [product, reduction, along_an_axis, along_an_axis, movement]
    if len(shape) >= 3:
        makers += [convolution, convolution, convolution, pooling, resampling]
    if len(shape) == 3:
        makers.append(recurrent)
    maker: Maker = dice.pick(*makers)
    return maker(dice, shape)
