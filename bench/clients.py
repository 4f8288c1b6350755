"""Runs Ultralytics and RapidOCR, unchanged, on ONNX Runtime and on Kiln's stand-in. Compares answers and times.

It needs the packages kiln, onnxruntime, rapidocr, scikit-image and ultralytics. RapidOCR's wheel has trained models.
YOLOv8n's weights are seeded noise, unless --weights names a checkpoint.

Each engine has a new process in each round, and they take turns. "First pass" is the time to load the client's models
and go through the pictures once. Kiln compiles in its first round, and finds its modules cached in the later ones.
The status is 1 if any answer differs.
"""

import argparse
import logging
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib import metadata, resources
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engines import in_new_process
from table import print_header, print_row

CLIENTS = ["yolo", "yolo-dynamic", "ocr"]
MOST_PIXELS = 0.1
MOST_SCORE = 1e-3
LEAST_PASSES = 3

Picture = NDArray[np.uint8]


class Box(NamedTuple):
    label: str
    """A class, or the text that was read."""
    corners: list[float]
    score: float


class Round(NamedTuple):
    answers: list[list[Box]]
    """For each picture of the first pass, and then of the last."""
    first_seconds: float
    picture_ms: float


def yolo_pictures() -> list[Picture]:
    """Of three proportions, so that a model with open dimensions meets three shapes."""
    import skimage

    assets = resources.files("ultralytics") / "assets"
    photographs = [skimage.io.imread(str(assets / name)) for name in ("bus.jpg", "zidane.jpg")]
    return [np.ascontiguousarray(each[..., ::-1]) for each in (*photographs, skimage.data.astronaut())]


def ocr_pictures() -> list[Picture]:
    """A scanned page, the same upside down, and a street with signs."""
    import skimage

    page = skimage.color.gray2rgb(skimage.data.page())
    return [page, np.ascontiguousarray(page[::-1, ::-1]), yolo_pictures()[0]]


def export_yolo(path: Path, weights: Path | None, dynamic: bool) -> None:
    import torch
    from ultralytics import YOLO
    from ultralytics.data.augment import LetterBox

    from export import normalize_layers

    os.chdir(path.parent)
    torch.manual_seed(0)
    if weights:
        Path("weights.pt").write_bytes(weights.read_bytes())  # The export is written beside it.
    model = YOLO("weights.pt" if weights else "yolov8n.yaml")
    if not weights:
        network = model.model.eval()
        images = torch.from_numpy(np.stack([LetterBox()(image=each)[..., ::-1] for each in yolo_pictures()]))
        images = images.permute(0, 3, 1, 2) / 255
        normalize_layers(network, images)
        with torch.no_grad():
            # Noise puts a box at every anchor. This leaves each picture 50 or more above the default threshold, 0.25.
            cut = network(images)[0][:, 4:].amax(1).topk(50).values.min()
            for branch in network.model[-1].cv3:
                branch[-1].bias -= cut.logit() - torch.tensor(0.25).logit()
    Path(model.export(format="onnx", dynamic=dynamic, simplify=False)).rename(path)


def yolo_client(path: Path) -> Callable[[], Callable[[Picture], list[Box]]]:
    from ultralytics import YOLO

    def predict(model: Any, picture: Picture) -> list[Box]:  # noqa: ANN401
        (result,) = model.predict(picture)
        return [Box(result.names[int(row[5])], row[:4], row[4]) for row in result.boxes.data.tolist()]

    return lambda: partial(predict, YOLO(path))


def ocr_client() -> Callable[[], Callable[[Picture], list[Box]]]:
    from rapidocr import RapidOCR

    logging.disable(logging.INFO)

    def read(engine: Any, picture: Picture) -> list[Box]:  # noqa: ANN401
        result = engine(picture)
        lines = zip(result.txts, result.boxes, result.scores, strict=True) if result.txts else ()
        return [Box(text, corners.ravel().tolist(), score) for text, corners, score in lines]

    return lambda: partial(read, RapidOCR())


def run_round(yolo: Path | None, on_kiln: bool, seconds: float) -> Round:
    if on_kiln:
        import kiln

        kiln.replace_onnxruntime()
    import onnxruntime

    if onnxruntime.__version__.endswith("+kiln") != on_kiln:
        raise RuntimeError(f"`import onnxruntime` gave the wrong engine, {onnxruntime.__file__}")
    load, pictures = (yolo_client(yolo), yolo_pictures()) if yolo else (ocr_client(), ocr_pictures())

    start = time.perf_counter()
    client = load()
    first = [client(picture) for picture in pictures]
    first_seconds = time.perf_counter() - start

    times: list[float] = []
    while sum(times) < seconds or len(times) < LEAST_PASSES:
        start = time.perf_counter()
        last = [client(picture) for picture in pictures]
        times.append(time.perf_counter() - start)
    return Round(first + last, first_seconds, 1e3 * statistics.median(times) / len(pictures))


def differences(expected: list[Box], actual: list[Box]) -> tuple[float, float]:
    """The greatest in pixels and in score, which are infinite if a box has no partner with its label.

    Boxes with nearly equal scores may come in either order.
    """
    pixels, score, unpaired = 0.0, 0.0, list(actual)
    for box in expected:
        distances = {
            index: np.abs(np.subtract(box.corners, other.corners)).max()
            for index, other in enumerate(unpaired)
            if other.label == box.label
        }
        if not distances:
            return np.inf, np.inf
        nearest = min(distances, key=distances.__getitem__)
        pixels = np.maximum(pixels, distances[nearest])
        score = np.maximum(score, abs(box.score - unpaired.pop(nearest).score))
    return (np.inf, np.inf) if unpaired else (pixels, score)


def compare(name: str, folder: Path, arguments: argparse.Namespace) -> bool:
    yolo = None if name == "ocr" else folder / f"{name}.onnx"
    if yolo:
        in_new_process(partial(export_yolo, yolo, arguments.weights, name == "yolo-dynamic"))
    peer: list[Round] = []
    ours: list[Round] = []
    for _ in range(arguments.rounds):
        for rounds in peer, ours:
            rounds.append(in_new_process(partial(run_round, yolo, rounds is ours, arguments.seconds)))

    expected = peer[0].answers
    pixels, score = np.max([list(map(differences, expected, each.answers)) for each in ours], axis=(0, 1))
    agrees = all(expected) and bool(pixels <= MOST_PIXELS and score <= MOST_SCORE)
    print_row(
        name,
        "yes" if agrees else "NO" if all(expected) else "NO: a picture has no boxes",
        str(sum(map(len, expected)) // 2),
        f"{pixels:.1g}",
        f"{score:.1g}",
        *(f"{statistics.median(each.picture_ms for each in rounds):.1f}" for rounds in (peer, ours)),
        f"{statistics.median(each.first_seconds for each in peer):.1f}",
        f"{ours[0].first_seconds:.1f}",
        f"{statistics.median(each.first_seconds for each in ours[1:]):.1f}" if ours[1:] else "",
    )
    return agrees


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clients", nargs="*", metavar="CLIENT", help=f"of {', '.join(CLIENTS)} (default: all)")
    parser.add_argument("--weights", type=lambda text: Path(text).absolute(), help="a detector, such as yolov8n.pt")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    parser.add_argument("--seconds", type=float, default=2, help="of timing in each round (default: 2)")
    arguments = parser.parse_args()
    if unknown := set(arguments.clients) - set(CLIENTS):
        parser.error(f"there is no client '{min(unknown)}'; choose from {', '.join(CLIENTS)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")

    print(", ".join(f"{name} {metadata.version(name)}" for name in ("onnxruntime", "ultralytics", "rapidocr")))
    print(f"{len(os.sched_getaffinity(0))} cores; YOLO's weights: {arguments.weights or 'seeded noise'}\n")
    print_header(
        *("Client", "Agrees", "Boxes", "Pixels apart", "Scores apart", "ONNX Runtime, ms a picture", "Kiln"),
        *("ONNX Runtime, first pass, s", "Kiln, compiling", "Kiln, cached"),
        text_columns=2,
    )
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", KILN_CACHE_DIR=folder)
        results = [compare(name, Path(folder), arguments) for name in arguments.clients or CLIENTS]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
