"""`kiln quantize` and `kiln compare`, from Python and from the command line."""

import json
import logging
import shutil
import subprocess
from pathlib import Path

import drawings
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import kiln
from kiln._programs import COMPILER


def command(*arguments):
    return subprocess.run([COMPILER, *map(str, arguments)], capture_output=True, text=True, check=False)


def normal(count, seed=0, shape=(1, 8, 12, 12)):
    return list(np.random.default_rng(seed).standard_normal((count, *shape), np.float32))


def save_samples(samples, folder="samples"):
    Path(folder).mkdir()
    for index, sample in enumerate(samples):
        np.save(f"{folder}/{index}.npy", sample)
    return folder


def model_of(body, result="float[1,10]", opset=19, **constants):
    """A constant that is given as a shape is drawn at random."""
    rng = np.random.default_rng(1)
    text = f'<ir_version: 9, opset_import: ["": {opset}]> g (float[1,8,12,12] x) => ({result} y) {{ {body} }}'
    model = onnx.parser.parse_model(text)
    for name, value in constants.items():
        drawn = rng.standard_normal(value) / np.sqrt(np.prod(value[1:]) or 1) if isinstance(value, tuple) else value
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(drawn), name))
    return model


def classifier():
    """The first layer's channels span three orders of magnitude, as before a depthwise layer of an EfficientNet."""
    rng = np.random.default_rng(2)
    gains = np.logspace(-1, 2, 16).reshape(16, 1, 1, 1)
    body = """a = Conv(x, w1)  b = Relu(a)  c = Conv<group=16, pads=[1,1,1,1]>(b, w2)  d = Relu(c)
              e = Conv(d, w3, b3)  f = Add(e, x)  g = MaxPool<kernel_shape=[2,2], strides=[2,2]>(f)
              h = Flatten(g)  y = Gemm<transB=1>(h, w4, b4)"""
    w1, w2 = rng.standard_normal((16, 8, 1, 1)) * gains / 3, rng.standard_normal((16, 1, 3, 3)) / gains / 3
    return model_of(body, w1=w1, w2=w2, w3=(8, 16, 1, 1), b3=(8,), w4=(10, 288), b4=(10,))


def relative_error(model, path):
    """By ONNX's own evaluator, on new samples."""
    want, got = (
        np.array([ReferenceEvaluator(each).run(None, {"x": x})[0] for x in normal(6, seed=9)])
        for each in (model, onnx.load(path))
    )
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def layers_in_int8(path):
    nodes = onnx.load(path).graph.node
    dequantized = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    layers = [node for node in nodes if node.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul")]
    return [node.output[0] for node in layers if set(node.input[:2]) <= dequantized]


def test_writes_ordinary_onnx_that_keeps_unequal_channels():
    kiln.quantize(classifier(), "int8.onnx", calibrate=normal(40), max_error=1)
    onnx.checker.check_model("int8.onnx", full_check=True)
    assert layers_in_int8("int8.onnx") == ["a", "c", "e", "y"]
    assert relative_error(classifier(), "int8.onnx") < 0.04
    graph = onnx.load("int8.onnx").graph
    assert [each.name for each in (*graph.input, *graph.output)] == ["x", "y"]
    assert not [node for node in graph.node if node.op_type == "QuantizeLinear" and node.input[0] in "ace"]
    assert "not in int8" not in command("inspect", "int8.onnx").stdout


def test_the_same_samples_give_the_same_bytes():
    kiln.quantize(classifier(), "a.onnx", calibrate=normal(16))
    kiln.quantize(classifier(), "b.onnx", calibrate=({"x": sample} for sample in normal(16)))
    assert Path("a.onnx").read_bytes() == Path("b.onnx").read_bytes()


def test_a_lower_limit_keeps_layers_in_float():
    for name, limit in ("loose.onnx", 1), ("strict.onnx", 0.007):
        kiln.quantize(classifier(), name, calibrate=normal(40), max_error=limit)
    assert 0 < len(layers_in_int8("strict.onnx")) < 4
    assert relative_error(classifier(), "strict.onnx") < min(0.012, relative_error(classifier(), "loose.onnx"))


def test_keeps_a_named_layer_in_float():
    kiln.quantize(classifier(), "int8.onnx", calibrate=normal(16), keep_fp32=["c"])
    assert layers_in_int8("int8.onnx") == ["a", "e", "y"]
    with pytest.raises(kiln.InputError, match="no convolution or product named 'b'"):
        kiln.quantize(classifier(), "int8.onnx", calibrate=normal(16), keep_fp32=["b"])


def test_keeps_in_float_what_is_faster_there():
    model = model_of(
        "a = Conv(x, w1)  b = Relu(a)  y = Conv<pads=[1,1,1,1]>(b, w2)",
        "float[1,64,12,12]",
        w1=(64, 8, 1, 1),
        w2=(64, 64, 3, 3),
    )
    for target, layers in ("rpi5", ["a", "y"]), ("x86-64-v3", ["a"]):
        kiln.quantize(model, "int8.onnx", calibrate=normal(16), target=target)
        assert layers_in_int8("int8.onnx") == layers


@pytest.mark.parametrize("last", ["MatMul(difference, a)", "Conv(a, apart, offsets)"])
def test_measures_an_error_that_only_the_last_step_magnifies(last):
    """The result is the small difference of two large values."""
    x = np.array(normal(24))
    x = x[..., :1, :1, :1] * 100 + x / 10
    difference, apart = np.eye(12) - np.eye(12, k=1), np.zeros((2, 8, 1, 1))
    difference[-1, 0], apart[:, 0], apart[:, 1] = -1, 1, -1
    constants = {"w": np.eye(8).reshape(8, 8, 1, 1), "difference": difference, "apart": apart, "offsets": [0, 1000]}
    model = model_of(f"a = Conv(x, w)  y = {last}", "float[1,c,12,12]", **constants)
    kiln.quantize(model, "int8.onnx", calibrate=x)
    assert layers_in_int8("int8.onnx") == []


def test_a_fixed_input_becomes_a_constant():
    model = model_of("a = Mul(x, k)  y = Conv(a, w)", "float[1,4,12,12]", k=1, w=(4, 8, 1, 1))
    model.graph.input.append(onnx.helper.make_tensor_value_info("k", onnx.TensorProto.FLOAT, []))
    fixed = {"constants": {"k": np.float32(5)}, "calibrate": normal(32)}
    kiln.quantize(model, "int8.onnx", **fixed)
    (x,) = normal(1, seed=9)
    for each in kiln.compile("int8.onnx"), kiln.compile(model, precision="int8", **fixed):
        np.testing.assert_allclose(each(x)[0], 5 * kiln.compile(model)(x)[0], atol=0.5)


def test_quantises_for_a_range_of_shapes():
    model = model_of(
        "a = Conv(x, w1)  b = Relu(a)  y = Conv(b, w2)", "float[n,4,12,12]", w1=(16, 8, 1, 1), w2=(4, 16, 1, 1)
    )
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    shapes = {"x": [(1, 4), 8, 12, 12]}
    (x,) = normal(1, seed=9, shape=(3, 8, 12, 12))
    want = kiln.compile(model, shapes=shapes)(x)[0]
    got = kiln.compile(model, shapes=shapes, precision="int8", calibrate=normal(32))(x)[0]
    assert 0 < np.linalg.norm(got - want) < 0.04 * np.linalg.norm(want)


def test_does_not_write_over_weights_or_samples():
    onnx.save(classifier(), "model.onnx", save_as_external_data=True, location="model.data", size_threshold=0)
    Path("set").mkdir()
    Path("set/README.md").write_text("notes")
    save_samples(normal(16), "set/cats")
    for name in "model.data", "set/cats/3.npy":
        before = Path(name).read_bytes()
        for words in ["quantize"], ["compile", "--precision", "fp16"]:
            assert command(*words, "model.onnx", "--calibrate", "set", "-o", name).returncode == 2
        assert Path(name).read_bytes() == before
    assert command("quantize", "model.onnx", "--calibrate", "set", "-o", "int8.onnx").returncode == 0


def test_scores_beside_boxes_keep_their_precision():
    body = """a = Conv(x, w1)  b = Relu(a)  c = Conv(b, w2)  boxes = Mul(c, side)  d = Conv(b, w3)  scores = Sigmoid(d)
              y = Concat<axis=1>(boxes, scores)"""
    model = model_of(body, "float[1,6,12,12]", w1=(16, 8, 1, 1), w2=(4, 16, 1, 1), w3=(2, 16, 1, 1), side=640)
    (x,) = normal(1, seed=9)
    got = kiln.compile(model, precision="int8", calibrate=normal(32))(x)[0]
    assert 0 < np.abs(got - kiln.compile(model)(x)[0])[:, 4:].max() < 0.03


def test_takes_transposed_grouped_and_plain_products():
    body = """a = ConvTranspose<strides=[2,2]>(x, w1)  b = Relu(a)  c = Conv<group=2, strides=[2,2]>(b, w2)
              y = MatMul(c, w3)"""
    model = model_of(body, "float[1,4,12,5]", w1=(8, 6, 2, 2), w2=(4, 3, 2, 2), w3=(12, 5))
    kiln.quantize(model, "int8.onnx", calibrate=normal(32))
    assert layers_in_int8("int8.onnx") == ["a", "c", "y"]
    assert relative_error(model, "int8.onnx") < 0.04


@pytest.mark.parametrize(
    ("opset", "last"), [(9, "Softmax<axis=2>(a)"), (11, "Softmax(a)"), (12, "LogSoftmax<axis=-2>(a)"), (7, "Relu(a)")]
)
def test_raises_an_old_opset_and_leaves_the_batch_open(opset, last):
    model = model_of(f"a = Conv(x, w)  y = {last}", "float[n,4,12,12]", opset, w=(4, 8, 1, 1))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    kiln.quantize(model, "int8.onnx", calibrate=normal(32))
    onnx.checker.check_model("int8.onnx", full_check=True)
    (x,) = normal(1, seed=9, shape=(3, 8, 12, 12))
    want, got = (kiln.compile(each, inputs={"x": x})(x)[0] for each in (model, "int8.onnx"))
    assert 0 < np.linalg.norm(got - want) < 0.03 * np.linalg.norm(want)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (normal(3), "has 3 samples, and ranges need at least 8"),
        (normal(1) * 20, "has 1 distinct sample"),
        ([np.full((1, 8, 12, 12), level, np.float32) for level in range(20)], "every sample is one constant value"),
        ([*normal(19), np.full((1, 8, 12, 12), np.nan, np.float32)], "000019.npz.*NaN"),
        (normal(20, shape=(1, 8, 12, 13)), "12,13"),
    ],
)
def test_refuses_unusable_samples_and_keeps_the_old_file(samples, message):
    Path("int8.onnx").write_text("old")
    with pytest.raises(kiln.InputError, match=message):
        kiln.quantize(classifier(), "int8.onnx", calibrate=samples)
    assert Path("int8.onnx").read_text() == "old"


@pytest.mark.parametrize(
    ("gains", "message"),
    [
        ((1, 1), ""),
        ((255, 255), "wrongly normalised"),
        ((0.004, 0.004), "wrongly normalised"),
        ((1, 255), "scales differ"),
    ],
)
def test_warns_of_samples_at_the_wrong_scale(gains, message, caplog):
    model = model_of("y = Conv<pads=[1,1,1,1]>(x, w)", "float[1,4,12,12]", w=(4, 8, 3, 3))
    kiln.quantize(model, "int8.onnx", calibrate=[x * gains[index % 2] - 2 for index, x in enumerate(normal(40))])
    warnings = "".join(record.message for record in caplog.records if record.levelno == logging.WARNING)
    assert message in warnings
    assert bool(message) == bool(warnings)


def test_refuses_what_it_cannot_do(subtraction):
    kiln.quantize(classifier(), "int8.onnx", calibrate=normal(16))
    with pytest.raises(kiln.InputError, match="already quantised"):
        kiln.quantize("int8.onnx", "again.onnx", calibrate=normal(16))
    with pytest.raises(kiln.InputError, match="no convolution or matrix product"):
        kiln.quantize(subtraction, "again.onnx", calibrate=[{"a": x, "b": x} for x in normal(16, shape=(1, 3))])
    with pytest.raises(kiln.InputError, match="needs --calibrate"):
        kiln.compile(classifier(), precision="int8")
    with pytest.raises(kiln.InputError, match="--max-error"):
        kiln.compile(classifier(), max_error=0.2)
    with pytest.raises(kiln.InputError, match="picture options"):
        kiln.quantize(classifier(), "again.onnx", calibrate=normal(16), pictures={"mean": 0.5})


def test_a_name_stays_text_on_the_page():
    model = classifier()
    model.graph.node[0].name = "<script>first</script>"
    kiln.quantize(model, "int8.onnx", calibrate=normal(16), report="layers.html")
    page = Path("layers.html").read_text()
    assert "&lt;script&gt;first" in page
    assert "<script>" not in page


def test_compare_gives_errors_agreement_and_top_1():
    weights = np.random.default_rng(3).standard_normal((2, 10, 1152), np.float32)
    weights[1] = weights[0] + weights[1] / 2
    for name, w in zip(("a.onnx", "b.onnx"), weights):
        onnx.save(model_of("f = Flatten(x)  y = Gemm<transB=1>(f, w)", w=w), name)
    a, b = np.reshape(normal(30), (30, -1)) @ weights.transpose(0, 2, 1)
    labels = np.where(np.arange(30) < 20, a.argmax(1), (a.argmax(1) + 1) % 10)
    lines = ["file;class", *(f'"{index}.npy";{label}' for index, label in enumerate(labels))]
    Path("labels.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    command("compile", "b.onnx", "-o", "b.kiln")

    arguments = ["compare", "a.onnx", "b.kiln", "--data", save_samples(normal(30)), "--labels", "labels.csv"]
    result = json.loads(command(*arguments, "--json").stdout)
    (output,) = result["outputs"]
    assert output["relative_error"] == pytest.approx(np.linalg.norm(a - b) / np.linalg.norm(a), rel=1e-4)
    assert output["same_top_class"] == {"count": (a.argmax(1) == b.argmax(1)).sum(), "of": 30}
    assert result["top_1"] == {"a": {"count": 20, "of": 30}, "b": {"count": (b.argmax(1) == labels).sum(), "of": 30}}

    Path("labels.csv").write_text("\n".join(lines[:-1]))
    assert "no class for '29.npy'" in command(*arguments).stderr


def test_compare_does_not_take_six_classes_for_boxes():
    onnx.save(model_of("f = Flatten<axis=2>(x)  y = Gemm<transB=1>(f, w)", "float[8,6]", w=(6, 144)), "model.onnx")
    result = command("compare", "model.onnx", "model.onnx", "--data", save_samples(normal(2)), "--json")
    assert json.loads(result.stdout)["outputs"][0]["same_top_class"] == {"count": 16, "of": 16}


def test_compare_takes_two_precisions_of_one_model():
    onnx.save(classifier(), "model.onnx")
    arguments = ["compare", "model.onnx", "--data", save_samples(normal(16)), "--json"]
    half, whole = (
        json.loads(command(*arguments, "--precision", *more).stdout)["outputs"][0]["relative_error"]
        for more in (["fp16"], ["int8", "--calibrate", "samples"])
    )
    assert 0 < half < whole < 0.05
    assert "nothing to compare" in command(*arguments).stderr


def precision_and_recall(model, tests):
    found = reported = 0
    for image, boxes, classes in tests:
        own_boxes, _, own_classes = model(image)
        reported += len(own_boxes)
        for box, kind in zip(boxes, classes):
            found += ((drawings.overlaps(box, own_boxes) > 0.5) & (own_classes == kind)).any()
    return np.array([found / reported, found / sum(len(classes) for _, _, classes in tests)])


def test_the_demos_detector_keeps_its_precision_and_recall(root):
    rng = np.random.default_rng(0)
    model = root / "examples" / "shapes.onnx"
    kiln.quantize(model, "int8.onnx", calibrate=save_samples(drawings.draw(rng)[0] for _ in range(64)), target="rpi5")
    assert len(layers_in_int8("int8.onnx")) == 8
    tests = [drawings.draw(rng) for _ in range(300)]
    before, after = (precision_and_recall(kiln.compile(each), tests) for each in (model, "int8.onnx"))
    assert (before > 0.97).all()
    assert (after > before - 0.01).all()

    Path("pictures").mkdir()
    shutil.copy(root / "examples" / "shapes.png", "pictures")
    result = json.loads(command("compare", model, "int8.onnx", "--data", "pictures", "--json").stdout)
    assert result["matched_boxes"] == {"a": {"count": 6, "of": 6}, "b": {"count": 6, "of": 6}}


def test_picture_options_may_serve_only_the_samples(root, parse):
    onnx.save(parse("(float[1,3,8,8] x) => (float[1,3,8,8] y) { y = Relu(x) }"), "model.onnx")
    Path("pictures").mkdir()
    shutil.copy(root / "examples" / "shapes.png", "pictures")
    options = ["--precision", "fp16", "--calibrate", "pictures", "--mean", 0.1]
    assert command("verify", "model.onnx", *options).returncode == 0
