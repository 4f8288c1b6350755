import multiprocessing
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest

import kiln
import kiln.backend
from kiln import _compiler, _variants


@pytest.fixture
def compilations(monkeypatch):
    calls = []
    run_compiler = _compiler.run_compiler
    monkeypatch.setattr(_compiler, "run_compiler", lambda arguments: (calls.append(arguments), run_compiler(arguments)))
    return calls


def feeds(rows):
    return {"a": np.full((rows, 3), 1, np.float32), "b": np.full((rows, 3), 3, np.float32)}


def test_describes_the_model_as_onnx_runtime_does(subtraction):
    session = kiln.InferenceSession(subtraction.SerializeToString(), providers=["CPUExecutionProvider"])
    assert [(each.name, each.type, each.shape) for each in session.get_inputs()] == [
        ("a", "tensor(float)", ["n", 3]),
        ("b", "tensor(float)", ["n", 3]),
    ]
    assert [each.name for each in session.get_outputs()] == ["y", "d"]
    assert [each[0, 0] for each in session.run(["d", "y"], feeds(1))] == [-2, 0]


def test_compiles_once_for_each_shape_even_in_a_new_session(subtraction, compilations):
    for session in kiln.InferenceSession(subtraction), kiln.InferenceSession(subtraction):
        for rows in 1, 4, 1, 4:
            assert session.run(None, feeds(rows))[1].tolist() == [[-2] * 3] * rows
    assert len(compilations) == 2


def test_shapes_that_keep_changing_share_a_module(subtraction, compilations):
    for session in kiln.InferenceSession(subtraction), kiln.InferenceSession(subtraction):
        for rows in 3, 20, 7, *range(1, 33):
            assert session.run(None, feeds(rows))[1].tolist() == [[-2] * 3] * rows
        assert len(compilations) == 3
    assert session.run(None, feeds(100))[1].shape == (100, 3)
    assert session.run(None, feeds(0))[1].shape == (0, 3)


def run_in_new_sessions(model, *row_counts):
    for rows in row_counts:
        session = kiln.InferenceSession(model)
        assert session.run(["d"], feeds(rows))[0].tolist() == [[-2] * 3] * rows
    return session


def test_shapes_that_change_from_session_to_session_share_a_module(subtraction, compilations):
    run_in_new_sessions(subtraction, 3, 20, 7, 8, 30, 2)
    assert len(compilations) == 3


def test_a_far_larger_input_in_an_earlier_session_does_not_widen_the_ranges(subtraction, compilations):
    run_in_new_sessions(subtraction, 5000, 3, 4, 5)
    assert "--shape=a:[1..8,3]" in compilations[-1]


def test_a_session_that_keeps_to_one_shape_gets_a_module_for_it(subtraction, compilations):
    session = run_in_new_sessions(subtraction, 3, 20, 7, 8)
    for _ in range(2 * _variants._STEADY_RUNS):
        assert session.run(["d"], feeds(8))[0].tolist() == [[-2] * 3] * 8
    assert len(compilations) == 4
    assert not any(".." in argument for argument in compilations[-1])


def test_a_steady_session_outlives_its_model_file(subtraction, caplog):
    onnx.save(subtraction, "model.onnx")
    session = run_in_new_sessions("model.onnx", 3, 20, 7)
    Path("model.onnx").write_text("something else")
    for _ in range(2 * _variants._STEADY_RUNS):
        assert session.run(["d"], feeds(7))[0].tolist() == [[-2] * 3] * 7
    assert caplog.text.count("keeps its module for ranges") == 1


def test_a_session_takes_a_module_under_any_name(subtraction, compilations):
    onnx.helper.set_model_props(subtraction, {"names": "{0: 'cat'}"})
    kiln.compile(subtraction, "module.onnx", shapes={"a": [(1, 4), 3]})
    for source in "module.onnx", Path("module.onnx").read_bytes():
        session = kiln.InferenceSession(source)
        assert [each.shape for each in session.get_inputs()] == [["a_0", 3], ["b_0", 3]]
        assert [(each.name, each.shape) for each in session.get_outputs()] == [("y", ["y_0", 3]), ("d", ["d_0", 3])]
        assert session.get_modelmeta().custom_metadata_map["names"] == "{0: 'cat'}"
        assert session.run(["d"], feeds(2))[0].tolist() == [[-2] * 3] * 2
    assert len(compilations) == 1
    with pytest.raises(kiln.InputError, match="already compiled"):
        kiln.InferenceSession("module.onnx", precision="fp16")


def test_a_provider_that_is_not_used_gets_a_warning(subtraction, caplog):
    providers = [("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})]
    session = kiln.InferenceSession(subtraction, providers=providers)
    session.set_providers(kiln.get_available_providers())
    assert not caplog.text
    session.set_providers(["CUDAExecutionProvider", "CPUExecutionProvider"], [{"device_id": 1}, {}])
    assert "CUDAExecutionProvider is not used" in caplog.text
    assert "no effect: device_id" in caplog.text
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_an_unknown_keyword_is_offered_only_those_that_a_session_takes():
    with pytest.raises(kiln.InputError, match="choose from target") as refusal:
        kiln.InferenceSession(b"", disabled_optimizers=[])
    assert "shapes" not in str(refusal.value)


def test_options_that_kiln_does_not_know_are_refused():
    options = kiln.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    with pytest.raises(kiln.InputError, match="no setting"):
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
    with pytest.raises(AttributeError, match="enable_profiling"):
        options.enable_profiling = True
    with pytest.raises(AttributeError, match="training_mode"):
        kiln.RunOptions().training_mode = True


def test_terminate_stops_a_run_from_another_thread(parse):
    body = "body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w) { d = Identity(c)  w = Neg(v) }"
    model = parse(f"(int64 n, bool go, float[1] x) => (float[1] y) {{ y = Loop<{body}>(n, go, x) }}")
    kiln.compile(model, "loop.kiln")
    session, options = kiln.InferenceSession("loop.kiln"), kiln.RunOptions()
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    for trips in 2**62, 3:
        with pytest.raises(kiln.KilnError, match="`terminate` is set"):
            session.run(None, {"n": trips, "go": True, "x": [1]}, options)
    options.terminate = False
    assert session.run(None, {"n": 3, "go": True, "x": [1]}, options)[0].tolist() == [-1]


def test_a_model_that_cannot_take_ranges_is_compiled_for_each_shape(parse, caplog):
    model = parse("(float[n] x) => (float y) { s = SplitToSequence(x) y = ConcatFromSequence<axis = 0>(s) }")
    session = kiln.InferenceSession(model)
    for length in range(1, 5):
        assert session.run(None, {"x": np.ones(length, np.float32)})[0].tolist() == [1] * length
    assert caplog.text.count("cannot take ranges") == 1


def test_a_value_that_decides_a_shape_is_never_ignored(parse):
    model = parse("(float[2, 3] x, int64[1] axes) => (float[n] y) { y = ReduceSum <keepdims = 0> (x, axes) }")
    for session in kiln.InferenceSession(model), kiln.InferenceSession(model):
        for axis, sums in (0, [2, 2, 2]), (1, [3, 3]), (0, [2, 2, 2]):
            assert session.run(None, {"x": np.ones((2, 3), np.float32), "axes": [axis]})[0].tolist() == sums


def test_a_shape_that_keeps_changing_stops_being_compiled_in(parse, compilations):
    session = kiln.InferenceSession(parse("(float[12] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }"))
    for rows in 1, 2, 3, 4, 6, 12:
        (y,) = session.run(None, {"x": np.ones(12, np.float32), "shape": [rows, -1]})
        assert y.shape == (rows, 12 // rows)
    assert len(compilations) == 3


def test_new_external_weights_are_not_served_from_the_cache(parse):
    for weight in 2, 5:
        model = parse("(float[500] x) => (float[500] y) { y = Mul(x, w) }")
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(500, weight, np.float32), "w"))
        Path("weights").unlink(missing_ok=True)
        onnx.save(model, "model.onnx", save_as_external_data=True, location="weights")
        assert kiln.InferenceSession("model.onnx").run(None, {"x": np.ones(500, np.float32)})[0][0] == weight


def test_a_feed_replaces_a_weight_that_is_listed_as_an_input(parse):
    session = kiln.InferenceSession(parse("(float[1] x, float[1] w = {2}) => (float[1] y) { y = Mul(x, w) }"))
    results = [session.run(None, {"x": [3], **more})[0][0] for more in ({}, {"w": [5]}, {"w": [7]}, {})]
    assert results == [6, 15, 21, 6]


def test_a_model_file_may_be_deleted_but_not_changed(subtraction, parse):
    onnx.save(subtraction, "model.onnx")
    session = kiln.InferenceSession("model.onnx", kiln.SessionOptions(), ["CPUExecutionProvider"], [{}])
    Path("model.onnx").unlink()
    assert session.run(["d"], feeds(1))[0][0, 0] == -2

    onnx.save(parse("(float[n, 3] a, float[n, 3] b) => (float[n, 3] y) { y = Add(a, b) }"), "model.onnx")
    with pytest.raises(kiln.InputError, match="has changed"):
        session.run(None, feeds(2))


def test_a_child_forked_while_compiling_can_compile(subtraction, monkeypatch):
    session = kiln.InferenceSession(subtraction)
    run_compiler = _compiler.run_compiler
    child = multiprocessing.get_context("fork").Process(target=session.run, args=(None, feeds(2)), daemon=True)

    def fork_first(arguments):
        monkeypatch.setattr(_compiler, "run_compiler", run_compiler)
        child.start()
        run_compiler(arguments)

    monkeypatch.setattr(_compiler, "run_compiler", fork_first)
    session.run(None, feeds(1))
    child.join(60)
    assert child.exitcode == 0


def test_a_damaged_cache_entry_is_compiled_again(subtraction):
    kiln.InferenceSession(subtraction).run(None, feeds(1))
    (entry,) = Path("cache").rglob("*.kiln")
    entry.unlink()
    entry.write_bytes(b"damaged")
    assert kiln.InferenceSession(subtraction).run(["d"], feeds(1))[0][0, 0] == -2


def test_refuses_what_onnx_runtime_refuses(subtraction):
    session = kiln.InferenceSession(subtraction)
    with pytest.raises(kiln.InputError, match="no output 'z'"):
        session.run(["z"], feeds(1))
    with pytest.raises(kiln.InputError, match="the inputs given"):
        session.run(None, {"a": feeds(1)["a"]})
    with pytest.raises(kiln.InputError, match="is given float64"):
        session.run(None, {**feeds(1), "a": np.ones((1, 3))})
    Path("page.onnx").write_text("<!DOCTYPE html><html></html>")
    with pytest.raises(kiln.InputError, match="HTML"):
        kiln.InferenceSession("page.onnx")


def test_the_backend_runs_models_and_single_nodes(subtraction):
    assert kiln.backend.prepare(subtraction).run(list(feeds(2).values()))["d"].tolist() == [[-2] * 3] * 2
    node = onnx.helper.make_node("Abs", ["x"], ["y"])
    assert kiln.backend.run_node(node, [np.array([-4, 2], np.int32)], opset_version=17)[0].tolist() == [4, 2]
    assert not kiln.backend.supports_device("CUDA")
