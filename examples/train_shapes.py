"""Trains the demo's detector on drawn circles, squares and triangles, and exports it with its NMS.

Usage: train_shapes.py FOLDER

Needs `pip install torch torchvision onnx pillow`, and takes about three minutes on one core.
The committed model has a precision of 0.996 and a recall of 0.998 on the 1,792 shapes in 500 held-out drawings.
"""

import argparse
import math
import random
from dataclasses import dataclass
from pathlib import Path

import torch
from PIL import Image, ImageDraw
from torch import Tensor, nn
from torch.nn import functional
from torchvision import ops
from torchvision.transforms.functional import pil_to_tensor

CLASSES = ("circle", "square", "triangle")
SIDE = 128  # Of the model's input, in pixels.
STRIDE = 8  # Each cell of this many pixels proposes one box.
LEAST_SCORE = 0.5
MOST_OVERLAP = 0.4

STEPS = 3200
BATCH = 16
DRAWINGS = 4000
HELD_OUT = 500

Colour = tuple[int, int, int]


@dataclass
class Drawing:
    picture: Image.Image
    boxes: Tensor  # [shapes, 4] as (left, top, right, bottom).
    classes: Tensor

    def pixels(self) -> Tensor:
        return pil_to_tensor(self.picture)


def random_colour(chance: random.Random, unlike: Colour | None = None) -> Colour:
    while True:
        colour = (chance.randrange(256), chance.randrange(256), chance.randrange(256))
        if unlike is None or math.dist(colour, unlike) > 110:
            return colour


def random_outline(chance: random.Random, name: str) -> Tensor:
    """The corners of a shape, in the model's pixels."""
    corners = {"circle": 48, "square": 4, "triangle": 3}[name]
    angles = (torch.arange(corners) + chance.random()) * 2 * math.pi / corners
    radius = chance.uniform(9, 24)
    centre = torch.tensor([chance.uniform(radius, SIDE - radius) for _ in range(2)])
    return centre + radius * torch.stack([angles.cos(), angles.sin()], dim=1)


def draw(chance: random.Random, tries: int, side: int = SIDE) -> Drawing:
    """Up to `tries` shapes that overlap little, among lines that are not shapes."""
    zoom = 2 * side / SIDE  # Drawn larger and then reduced, for smooth edges.
    background = random_colour(chance)
    picture = Image.new("RGB", (2 * side, 2 * side), background)
    pen = ImageDraw.Draw(picture)
    for _ in range(chance.randrange(6)):
        pen.line([chance.uniform(0, 2 * side) for _ in range(4)], random_colour(chance), round(zoom))

    boxes = torch.empty(0, 4)
    classes = []
    for _ in range(tries):
        kind = chance.randrange(len(CLASSES))
        outline = random_outline(chance, CLASSES[kind])
        box = torch.cat([outline.amin(0), outline.amax(0)])[None]
        if (ops.box_iou(box, boxes) > 0.05).any():
            continue
        pen.polygon((outline * zoom).flatten().tolist(), random_colour(chance, unlike=background))
        boxes = torch.cat([boxes, box])
        classes.append(kind)
    return Drawing(picture.reduce(2), boxes, torch.tensor(classes, dtype=torch.int64))


def cell_centres() -> Tensor:
    """[cells, 2] as (x, y), row by row."""
    steps = (torch.arange(SIDE // STRIDE) + 0.5) * STRIDE
    return torch.cartesian_prod(steps, steps).flip(1)


def layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=dilation, dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Detector(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        head = nn.Conv2d(32, len(CLASSES) + 4, 1)
        nn.init.constant_(head.bias[: len(CLASSES)], -3)  # Most cells are empty.
        self.layers = nn.Sequential(
            layer(3, 8, stride=2),
            layer(8, 16, stride=2),
            layer(16, 32, stride=2),
            layer(32, 32),
            layer(32, 32, dilation=2),
            layer(32, 32),
            head,
        )
        self.centres = cell_centres()

    def propose(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's logits and its box, which the network gives as the distances to the four edges."""
        cells = self.layers(images).flatten(2).transpose(1, 2)
        distances = cells[..., len(CLASSES) :].exp() * 2 * STRIDE
        boxes = torch.cat([self.centres - distances[..., :2], self.centres + distances[..., 2:]], dim=2)
        return cells[..., : len(CLASSES)], boxes

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits, boxes = self.propose(image)
        scores, classes = logits[0].sigmoid().max(dim=1)
        likely = torch.nonzero(scores > LEAST_SCORE)[:, 0]
        kept = likely[ops.nms(boxes[0][likely], scores[likely], MOST_OVERLAP)]
        return boxes[0][kept], scores[kept], classes[kept]


def targets(drawing: Drawing) -> tuple[Tensor, Tensor]:
    """What each cell should propose: the shape whose centre is near, if there is one."""
    centres = cell_centres()
    scores = torch.zeros(len(centres), len(CLASSES))
    boxes = torch.zeros(len(centres), 4)
    for box, kind in zip(drawing.boxes, drawing.classes, strict=True):
        is_near = (centres - (box[:2] + box[2:]) / 2).norm(dim=1) < STRIDE
        scores[is_near] = functional.one_hot(kind, len(CLASSES)).float()
        boxes[is_near] = box
    return scores, boxes


def train(detector: Detector, drawings: list[Drawing]) -> None:
    images = torch.stack([drawing.pixels() for drawing in drawings])
    all_scores, all_boxes = (torch.stack(part) for part in zip(*map(targets, drawings), strict=True))
    optimiser = torch.optim.AdamW(detector.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.015, total_steps=STEPS, pct_start=0.15)
    for step in range(STEPS):
        chosen = torch.randint(len(drawings), (BATCH,))
        batch = (images[chosen][:, torch.randperm(3)] / 255).contiguous(memory_format=torch.channels_last)
        logits, boxes = detector.propose(1 - batch if step % 2 else batch)
        is_shape = all_scores[chosen].any(dim=2)
        loss = functional.binary_cross_entropy_with_logits(logits, all_scores[chosen], reduction="sum")
        loss += 3 * ops.generalized_box_iou_loss(boxes[is_shape], all_boxes[chosen][is_shape], reduction="sum")
        loss /= is_shape.sum().clamp(min=1)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 200 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)


def measure(detector: Detector, drawings: list[Drawing]) -> None:
    """A shape is found if a box of its class has an intersection over union of more than a half with it."""
    found = reported = drawn = 0
    for drawing in drawings:
        boxes, _, classes = detector(drawing.pixels()[None] / 255)
        matches = (ops.box_iou(drawing.boxes, boxes) > 0.5) & (drawing.classes[:, None] == classes)
        found += int(matches.any(dim=1).sum())
        reported += len(boxes)
        drawn += len(drawing.boxes)
    print(f"{drawn} held-out shapes: precision {found / reported:.3f}, recall {found / drawn:.3f}")


def export(detector: Detector, path: Path) -> None:
    outputs = ["boxes", "scores", "classes"]
    torch.onnx.export(
        detector,
        (torch.zeros(1, 3, SIDE, SIDE),),
        path,
        dynamo=False,
        opset_version=17,
        input_names=["image"],
        output_names=outputs,
        dynamic_axes={name: {0: "shapes"} for name in outputs},
    )


def save_sample(path: Path) -> None:
    drawing = draw(random.Random(3), tries=12, side=4 * SIDE)
    drawing.picture.save(path, optimize=True)
    for box, kind in zip(drawing.boxes * 4, drawing.classes, strict=True):
        print(f"{path.name} has a {CLASSES[kind]} at {box.round().int().tolist()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="receives shapes.onnx and shapes.png")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    torch.set_num_threads(1)
    torch.manual_seed(0)
    chance = random.Random(0)
    drawings = [draw(chance, tries=chance.randrange(13)) for _ in range(DRAWINGS + HELD_OUT)]
    detector = Detector().to(memory_format=torch.channels_last)
    train(detector, drawings[:DRAWINGS])
    detector.eval().requires_grad_(False)
    measure(detector, drawings[DRAWINGS:])
    export(detector, folder / "shapes.onnx")
    save_sample(folder / "shapes.png")


if __name__ == "__main__":
    main()
