"""Frames, boxes and class names, from Python and from the programs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import kiln

ULTRALYTICS = {"stride": "32", "task": "detect", "imgsz": "[32, 32]", "names": """{0: 'cat', 1: "o'clock"}"""}


def command(*arguments, frames=b"", program="kiln", status=0):
    path = Path(kiln.__file__).parent / "bin" / program
    done = subprocess.run([path, *map(str, arguments)], input=frames, capture_output=True, check=False)
    assert done.returncode == status, done.stderr.decode()
    return (done.stderr if status else done.stdout).decode()


def records(*arguments, **options):
    return [json.loads(line) for line in command("run", *arguments, "--json", **options).splitlines()]


def corners(box):
    return [box[side] for side in ("left", "top", "right", "bottom")]


@pytest.fixture
def export(parse):
    """A raw head with open sides. Its one box is at (8, 12) to (24, 20), and scores the picture's brightest value."""
    model = parse("""(float[batch, 3, height, width] images) => (float[1, 6, 2] output0)
        <float[1, 6, 2] boxes = {16, 16, 16, 16, 16, 16, 8, 8, 0, 0, 0, 0},
         float[1, 6, 2] scores = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0.9}>
        { peak = ReduceMax<keepdims=0>(images)  scaled = Mul(scores, peak)  output0 = Add(boxes, scaled) }""")
    onnx.helper.set_model_props(model, ULTRALYTICS)
    onnx.save(model, "export.onnx")
    return "export.onnx"


@pytest.fixture
def picture(root):
    return shutil.copy(root / "examples/shapes.png", "a.png")


def drawn_frame():
    """A white square and a white disc on black, as NV12."""
    frame = np.full((1620, 1920), 128, np.uint8)
    y, x = np.mgrid[:1080, :1920]
    is_white = ((abs(x - 500) < 200) & (abs(y - 400) < 200)) | (np.hypot(x - 1400, y - 600) < 250)
    frame[:1080] = np.where(is_white, 235, 16)
    return frame


def test_a_module_goes_from_a_frame_to_named_boxes(root):
    model = kiln.compile(root / "examples/shapes.onnx", frame="nv12:1080x1920", detect="model", min_score=0.6)
    (boxes,) = model(drawn_frame())
    found = {model.labels[int(box[5])]: box[:4] for box in boxes}
    assert len(boxes) == 2
    np.testing.assert_allclose(found["square"], [300, 200, 700, 600], atol=45)
    np.testing.assert_allclose(found["circle"], [1150, 350, 1650, 850], atol=45)
    assert (model.metadata["kiln.fit"], model.metadata["kiln.min_score"]) == ("letterbox", "0.6")


def test_boxes_follow_a_frame_whose_size_is_a_range(export, picture):
    model = kiln.compile(export, "m.kiln", frame="nv12:16..256x16..256", detect="auto")
    assert model(np.full((48, 64), 235, np.uint8))[0][0, :4].tolist() == [16, 8, 48, 24]
    assert model(np.full((384, 128), 235, np.uint8))[0][0, :4].tolist() == [0, 96, 128, 160]
    assert corners(records("m.kiln", "--input", picture)[0]["boxes"][0]) == [128, 192, 384, 320]
    for shape, words in [((49, 64), "three rows for every two"), ((48, 65), "even sides")]:
        with pytest.raises(kiln.InputError, match=words):
            model(np.zeros(shape, np.uint8))


def test_a_module_keeps_metadata_and_names(export):
    model = kiln.compile(export, "raw.kiln")
    assert (model.metadata, model.labels) == (ULTRALYTICS, ["cat", "o'clock"])
    assert model.outputs[0].shape == (1, 6, 2)
    inspection = json.loads(command("inspect", "raw.kiln", "--json"))
    assert (inspection["metadata"], inspection["labels"], inspection["frame"]) == (ULTRALYTICS, model.labels, None)
    assert kiln.compile(export, labels=["a, b", '"c"', "é"]).labels == ["a, b", '"c"', "é"]


def test_an_ultralytics_export_needs_no_option(export, picture):
    ((box,),) = (record["boxes"] for record in records(export, "--input", picture, "--boxes", "out.png"))
    assert (box["label"], corners(box)) == ("o'clock", [128, 192, 384, 320])
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")
    command("run", export, "--input", picture, "--boxes", "out.JPG")
    assert Path("out.JPG").read_bytes().startswith(b"\xff\xd8\xff")


@pytest.mark.parametrize("program", ["kiln", "kiln-run"])
def test_frames_come_from_standard_input(export, program):
    kiln.compile(export, "camera.kiln", frame="gray:32x64", detect="auto", pictures={"fill": 0})
    frames = bytes([255] * 2048 + [0] * 2048 + [102] * 2048)
    lines = records("camera.kiln", "--input", "-", frames=frames, program=program)
    assert [(line["frame"], [box["score"] for box in line["boxes"]]) for line in lines] == [
        (0, [1]),
        (1, []),
        (2, [pytest.approx(0.4)]),
    ]
    assert corners(lines[0]["boxes"][0]) == [16, 8, 48, 24]
    error = command("run", "camera.kiln", "--input", "-", "--json", frames=frames[:-1], program=program, status=1)
    assert "after 2047 of the 2048 bytes of frame 2" in error


def test_several_pictures_or_a_folder(export, picture):
    Path("set").mkdir()
    for name in "set/b.png", "set/c.png":
        shutil.copy(picture, name)
    Path("set/b.txt").write_text("0 0.5 0.5 0.1 0.1")
    lines = records(export, "--input", picture, "set", "--boxes", "drawn", "--output-dir", "out")
    assert [(line["input"], len(line["boxes"])) for line in lines] == [("a.png", 1), ("set/b.png", 1), ("set/c.png", 1)]
    assert sorted(path.name for path in Path("drawn").iterdir()) == ["a.png", "b.png", "c.png"]
    assert np.load("out/c/output_0.npy").shape == (1, 6)
    assert len(records(export, "--input", "set/b.png", "set/c.png", "--detect", "yolov8")) == 2
    Path("drawn/a.png").unlink()
    records(export, "--input", picture, "--boxes", "drawn")
    assert Path("drawn/a.png").exists()
    assert "holds none of them" in command("run", export, "--input", "set", "--boxes", "set", status=2)
    assert "nothing would be kept" in command("run", export, "--input", "set", status=2)


@pytest.mark.parametrize("text", [b"a\nb, c\nd\n", b"\xef\xbb\xbfa\r\nb, c\r\nd\r\n\r\n", b'["a", "b, c", "d"]'])
def test_labels_come_from_a_file(parse, text):
    onnx.save(parse("(float[1, 3] x) => (float[1, 3] y) { y = Neg(x) }"), "m.onnx")
    np.save("x.npy", np.array([[3, 0.1, 2]], np.float32))
    Path("names.txt").write_bytes(text)
    (line,) = records("m.onnx", "--input", "x.npy", "--top", 1, "--labels", "names.txt")
    assert line["top"] == {"y": [{"index": 1, "value": -0.1, "label": "b, c"}]}
    assert records("m.onnx", "--input", "x.npy")[0]["outputs"] == {"y": {"shape": [1, 3], "values": [-3, -0.1, -2]}}
    assert "cannot read" in command("run", "m.onnx", "--input", "x.npy", "--top", 1, "--labels", "no.txt", status=1)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("0  person\n1  traffic light\n3  car\n", ["person", "traffic light", "", "car"]),
        ("0: cat\r\n1: dog\r\n", ["cat", "dog"]),
        ('id,name\n0,cat\n1,"dog, small"\n', ["cat", "dog, small"]),
        ("cat, dog,bird\n", ["cat", "dog", "bird"]),
        ("cat;dog, small;", ["cat", "dog, small"]),
        ("0\n1\n2\n", ["0", "1", "2"]),
        ("0 to 9\n10 to 19\n", ["0 to 9", "10 to 19"]),
        ("1 euro\n2 euro\n", ["1 euro", "2 euro"]),
    ],
)
def test_labels_may_be_numbered_or_on_one_line(export, text, names):
    Path("names.txt").write_text(text)
    assert kiln.compile(export, labels="names.txt").labels == names


@pytest.mark.parametrize(
    ("text", "words"), [("item {\n  id: 1\n  name: 'cat'\n}\n", "label maps"), (" \n", "no names")]
)
def test_other_files_are_not_taken_for_labels(export, text, words):
    Path("names.txt").write_text(text)
    assert words in command("inspect", export, "--labels", "names.txt", status=1)


def test_labels_must_be_as_many_as_the_classes(export, picture, parse):
    with pytest.raises(kiln.InputError, match=r"2 class\(es\), but 3 are named"):
        kiln.compile(export, detect="auto", labels=["background", "cat", "dog"])
    kiln.compile(export, "m.kiln", detect="auto")
    assert records("m.kiln", "--input", picture, "--labels", "a,b")[0]["boxes"][0]["label"] == "b"
    assert "but 3 are named" in command("run", "m.kiln", "--input", picture, "--labels", "a,b,c", status=1)

    ssd = parse("""(float[1, 3, 8, 8] x, float[1, 5, 3] s, float[1, 5, 4] b) => (float[1, 5, 3] p, float[1, 5, 4] q)
        { p = Neg(s)  q = Neg(b) }""")
    with pytest.raises(kiln.InputError, match="the background first"):
        kiln.compile(ssd, frame="x=rgb:8x8", detect="ssd", labels=["cat", "dog"])
    assert kiln.compile(ssd, frame="x=rgb:8x8", detect="ssd", labels=["none", "cat", "dog"]).labels[1] == "cat"

    with pytest.raises(kiln.InputError, match="2 classes, but 3 are named"):
        kiln.compile(parse("(float[1, 2] x) => (float[1, 2] y) { y = Neg(x) }"), labels=["background", "cat", "dog"])


def export_of(parse, head, metadata):
    """Its output is `head` for a white picture."""
    model = parse(f"""(float[1, 3, 32, 32] images) => (float{list(head.shape)} output0)
        {{ peak = ReduceMax<keepdims=0>(images)  output0 = Mul(head, peak) }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(head.astype(np.float32), "head"))
    onnx.helper.set_model_props(model, metadata)
    return model


@pytest.mark.parametrize(
    ("shape", "metadata", "family"),
    [
        ((1, 6, 21), {key: ULTRALYTICS[key] for key in ("stride", "names")}, "auto"),  # YOLOv9 has YOLOv5's keys.
        ((1, 300, 6), ULTRALYTICS, "auto"),  # NMS was appended later.
        ((1, 300, 6), {**ULTRALYTICS, "end2end": "True"}, "yolov8"),
        ((1, 7, 21), {**ULTRALYTICS, "task": "obb"}, "yolov8"),  # The last channel is an angle.
    ],
)
def test_a_head_that_contradicts_the_metadata_is_refused(parse, shape, metadata, family):
    with pytest.raises(kiln.InputError, match="family"):
        kiln.compile(export_of(parse, np.ones(shape), metadata), detect=family)


def test_an_export_with_nms_and_poses_gives_its_boxes(parse):
    rows = np.array([[[1, 2, 3, 4, 0.5, 1, 9, 9, 9], [0] * 9]])
    model = kiln.compile(export_of(parse, rows, {**ULTRALYTICS, "task": "pose", "end2end": "True"}), detect="auto")
    assert model(np.ones((1, 3, 32, 32), np.float32))[0].tolist() == [[1, 2, 3, 4, 0.5, 1]]


@pytest.fixture
def identity(parse):
    return parse("(float[1, 3, 16, 32] x) => (float[1, 3, 16, 32] y) { y = Identity(x) }")


def test_compare_gives_an_export_and_its_module_the_same_pixels(identity, picture):
    onnx.helper.set_model_props(identity, ULTRALYTICS)
    onnx.save(identity, "m.onnx")
    kiln.compile("m.onnx", "m.kiln")
    Path("set").mkdir()
    shutil.move(picture, "set")
    result = json.loads(command("compare", "m.onnx", "m.kiln", "--data", "set", "--json"))
    assert result["outputs"][0]["largest_error"] == 0


def test_a_picture_is_not_stretched_for_a_frame_that_keeps_proportions(identity, picture):
    onnx.save(identity, "m.onnx")
    kiln.compile("m.onnx", "m.kiln", frame="rgb:16x32", pictures={"fit": "letterbox"})
    direct = records("m.onnx", "--input", picture, "--fit", "letterbox")[0]["outputs"]["y"]["values"]
    for model in ["m.kiln"], ["m.onnx", "--frame", "rgb:16x32", "--fit", "letterbox"]:
        np.testing.assert_allclose(records(*model, "--input", picture)[0]["outputs"]["y"]["values"], direct, atol=1e-6)


@pytest.mark.parametrize(
    ("metadata", "options", "side"),
    [(ULTRALYTICS, "", 16), (ULTRALYTICS, "--resize 8", 8), ({}, "--fit letterbox", 16), ({}, "--resize 8x8", 8)],
)
def test_the_options_choose_a_pictures_size_within_ranges(parse, picture, metadata, options, side):
    model = parse("(float[1, 3, h, w] x) => (float[1, 3, h, w] y) { y = Neg(x) }")
    onnx.helper.set_model_props(model, metadata)
    kiln.compile(model, "m.kiln", shapes={"x": [1, 3, (4, 16), (4, 16)]})
    assert records("m.kiln", "--input", picture, *options.split())[0]["outputs"]["y"]["shape"] == [1, 3, side, side]


def test_boxes_before_nms_are_not_drawn_as_final(parse, picture):
    model = parse("""(float[1, 3, 4, 5] x) => (float[1, 15, 4] boxes, float[1, 15, 2] scores)
        <int64[3] rows = {1, 15, 4}, int64[2] columns = {0, 1}>
        { boxes = Reshape(x, rows)  scores = Gather<axis=2>(boxes, columns) }""")
    onnx.save(model, "m.onnx")
    run = ("run", "m.onnx", "--input", picture, "--boxes", "out.png")
    assert "--detect ssd" in command(*run, status=1)
    assert len(records(*run[1:], "--box-outputs", "boxes")[0]["boxes"]) == 15


def test_resize_must_cover_the_input_for_a_range_of_frames(identity):
    with pytest.raises(kiln.InputError, match="smaller than the model's input"):
        kiln.compile(identity, frame="rgb:16..64x16..64", pictures={"resize": 12})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--frame nv12:1081x1920", "even height"),
        ("--frame nv21:1080x1920", "the formats are"),
        ("--frame rgb:64x64 --yuv-range full", "--yuv-range has no effect"),
        ("--frame rgb:64x64 --fit crop --fill 0", "--fill has no effect"),
        ("--frame rgb:64x64 --interpolation bicubic", "--interpolation has no effect"),
        ("--fit crop", "--fit has no effect"),
        ("--iou 0.5", "--iou has no effect"),
        ("--min-score 0.5", "--min-score has no effect"),
        ("--detect yolov8 --box-format yxyx", "--box-format has no effect"),
        ("--detect yolov8 --min-score 25", "give a fraction"),
        ("--detect model --iou 0.5", "--iou has no effect"),
    ],
)
def test_options_without_effect_are_refused(export, options, words):
    assert words in command("compile", export, "-o", "m.kiln", *options.split(), status=2)


def test_a_module_refuses_what_is_compiled_in(export, picture):
    kiln.compile(export, "m.kiln", frame="yuyv:64x64", detect="yolov8", min_score=0.5)
    run = ("run", "m.kiln", "--input", picture)
    assert corners(records(*run[1:])[0]["boxes"][0]) == [128, 192, 384, 320]
    assert records(*run[1:], "--min-score", 0.999)[0]["boxes"] == []
    assert "below the 0.5" in command(*run, "--min-score", 0.1, status=2)
    assert "when you compile it" in command(*run, "--mean", 0.5, status=1)


def test_a_classifier_joins_a_detector(root, parse):
    # Its classes are the crop's strongest colours.
    classifier = parse("(float[n, 3, 8, 8] x) => (float[n, 3] y) { y = ReduceMean<axes=[2, 3], keepdims=0>(x) }")
    onnx.helper.set_model_props(classifier, {"names": "['red', 'green', 'blue']"})
    onnx.save(classifier, "colours.onnx")
    examples = root / "examples"
    arguments = [examples / "join_classifier.py", examples / "shapes.onnx", "colours.onnx", "joined.onnx"]
    subprocess.run([sys.executable, *arguments], check=True)
    model = kiln.compile("joined.onnx", frame="rgb:512x512", detect="model")
    frame = np.zeros((512, 512, 3), np.uint8)
    assert model(frame)[0].shape == (0, 6)
    frame[60:180, 40:160, 2] = frame[300:420, 320:440, 1] = 255
    assert [model.labels[int(box[5])] for box in sorted(model(frame)[0], key=lambda box: box[0])] == ["blue", "green"]
