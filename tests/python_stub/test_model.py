import json
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import kiln

A = np.array([[5, 1, 9]], np.float32)
B = np.array([[1, 2, 3]], np.float32)


def test_takes_inputs_by_position_or_name(subtraction):
    model = kiln.compile(subtraction)
    assert [(each.name, each.dtype, each.shape) for each in model.inputs] == [("a", "f4", (1, 3)), ("b", "f4", (1, 3))]
    for y, d in model(A, B), model.run({"b": B, "a": A}), model([[5, 1, 9]], B):
        assert (y.tolist(), d.tolist()) == ([[4, 0, 6]], [[4, -1, 6]])


def test_reads_arrays_in_any_layout(subtraction):
    a = np.arange(6, dtype=np.float32).reshape(2, 3)
    model = kiln.compile(subtraction, inputs={"a": a, "b": a})
    _, d = model(np.asfortranarray(a), a.astype(">f4")[::-1])
    assert d.tolist() == [[-3] * 3, [3] * 3]


def test_copies_neither_inputs_nor_outputs(parse):
    model = kiln.compile(parse("(float[1000000] x) => (float[1000000] y) { y = Neg(x) }"))
    x, y = np.ones(10**6, np.float32), np.zeros(10**6, np.float32)
    tracemalloc.start()
    (result,) = model.run([x], out=[y])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result is y
    assert (y == -1).all()
    assert peak < x.nbytes / 10


def test_outputs_have_the_size_that_the_data_decide(parse):
    nonzero = kiln.compile(parse("(float[4] x) => (int64[1, n] y) { y = NonZero(x) }"))
    assert nonzero([0, 2, 0, 7])[0].tolist() == [[1, 3]]
    assert nonzero([0, 0, 0, 0])[0].shape == (1, 0)

    counting = kiln.compile(parse("(int64 n) => (int64[m] y) <int64 a = {0}, int64 s = {1}> { y = Range(a, n, s) }"))
    first, second = counting(3)[0], counting(5)[0]
    assert (first.tolist(), second.tolist()) == ([0, 1, 2], [0, 1, 2, 3, 4])


def test_a_saved_module_loads_from_a_file_or_bytes(subtraction):
    kiln.compile(subtraction, "first model.kiln", constants={"b": B}, outputs=["d"]).save("second.kiln")
    for source in "first model.kiln", Path("second.kiln").read_bytes():
        assert kiln.load(source)(A)[0].tolist() == [[4, -1, 6]]


def test_a_model_stays_itself_when_its_file_is_replaced(parse):
    negation = kiln.compile(parse("(float[1] x) => (float[1] y) { y = Neg(x) }"), "model.kiln")
    kiln.compile(parse("(float[1] x) => (float[1] y) { y = Abs(x) }"), "model.kiln")
    negation.save("saved.kiln")
    for model in negation, kiln.load("saved.kiln"), pickle.loads(pickle.dumps(negation)):
        assert model([2])[0].tolist() == [-2]


def test_a_model_stays_itself_when_its_file_is_overwritten(subtraction):
    models = [kiln.compile(subtraction, "model.kiln"), kiln.load("model.kiln")]
    assert kiln.load("model.kiln", shared=True)(A, B)[1].tolist() == [[4, -1, 6]]
    Path("model.kiln").write_bytes(b"something else")
    for model in *models, pickle.loads(pickle.dumps(models[1])):
        assert model(A, B)[1].tolist() == [[4, -1, 6]]


def test_a_signal_ends_an_endless_loop(parse):
    model = kiln.compile(
        parse("""(bool go, float[1] x) => (float[1] y) {
            y = Loop<body = b (int64 i, bool c, float[1] a) => (bool d, float[1] n) {
                d = Identity(c) n = Neg(a)
            }>(, go, x)
        }""")
    )
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        model(True, [2])
    assert model(False, [2])[0].tolist() == [2]


def test_a_handler_that_does_not_raise_lets_a_run_go_on(parse):
    body = "body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w) { d = Identity(c)  w = Neg(v) }"
    model = kiln.compile(parse(f"(int64 n, bool go, float[1] x) => (float[1] y) {{ y = Loop<{body}>(n, go, x) }}"))
    calls = []

    def handler(*_):
        calls.append(None)
        if len(calls) % 3 == 0:
            raise TimeoutError
        signal.setitimer(signal.ITIMER_REAL, 0.05)

    previous = signal.signal(signal.SIGALRM, handler)
    try:
        for expected in 3, 6:
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            with pytest.raises(TimeoutError):
                model(2**62, True, [1])
            assert len(calls) == expected
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_reads_an_array_that_is_read_only(subtraction):
    a = np.frombuffer(A.tobytes(), np.float32).reshape(A.shape)
    assert kiln.compile(subtraction)(a, B)[1].tolist() == [[4, -1, 6]]


@pytest.mark.parametrize("option", [{"threads": 2**32 + 1}, {"threads": -1}, {"memory_limit": -1}])
def test_refuses_a_number_that_is_out_of_range(subtraction, option):
    kiln.compile(subtraction, "model.kiln")
    with pytest.raises(kiln.InputError, match=str(*option.values())):
        kiln.load("model.kiln", **option)


def test_python_numbers_take_the_type_only_if_it_holds_them(parse):
    model = kiln.compile(parse("(uint8[2] x) => (uint8[2] y) { y = Identity(x) }"))
    assert model([1, 255])[0].tolist() == [1, 255]
    for values in [1, 256], [-1, 0], [0.5, 1]:
        with pytest.raises(kiln.InputError, match="is given"):
            model(values)


def test_a_module_for_a_board_is_saved_but_not_run(subtraction):
    model = kiln.compile(subtraction, target="rk3588")
    model.save("board.kiln")
    with pytest.raises(kiln.ModuleError, match=r"board\.kiln: .*AArch64"):
        kiln.load("board.kiln")


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ([A], r"1 input\(s\) are given"),
        (A, "one bare array"),
        ({"a": A, "c": B}, r"the inputs given are \['a', 'c'\]"),
        ([A.astype(np.float64), B], r"'a' \(float32\[1, 3\]\) is given float64"),
        ([A, B.T], r"is given float32\[3, 1\]"),
    ],
)
def test_refuses_inputs_that_do_not_fit(subtraction, inputs, cause):
    with pytest.raises(kiln.InputError, match=cause):
        kiln.compile(subtraction).run(inputs)


def test_failures_are_exceptions_with_a_cause(parse, subtraction):
    with pytest.raises(kiln.InputError, match=r"absent\.onnx"):
        kiln.compile("absent.onnx")
    with pytest.raises(kiln.InputError, match="no option 'thread'"):
        kiln.compile(subtraction, thread=2)
    with pytest.raises(kiln.ModuleError):
        kiln.load(b"not a module")

    gather = kiln.compile(parse("(float[3] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }"))
    with pytest.raises(kiln.InputError, match="Gather"):
        gather([1, 2, 3], [3])
    assert gather([1, 2, 3], [2])[0].tolist() == [3]


def test_threads_share_a_model(subtraction):
    model = kiln.compile(subtraction)
    with ThreadPoolExecutor(8) as pool:
        firsts = list(pool.map(lambda k: model(A + k, B)[0][0, 0], range(400)))
    assert firsts == [4 + k for k in range(400)]


def test_other_threads_go_on_during_a_run(parse):
    model = kiln.compile(parse("(float[1200, 1200] x) => (float[1200, 1200] y) { y = MatMul(x, x) }"), threads=1)
    x, y = np.ones((1200, 1200), np.float32), np.zeros((1200, 1200), np.float32)
    worker = threading.Thread(target=model.run, args=([x],), kwargs={"out": [y]})
    worker.start()
    saw_a_partial_result = False
    while worker.is_alive():
        saw_a_partial_result |= bool(y[0, 0] != 0 and y[-1, -1] == 0)
    assert saw_a_partial_result


def test_a_log_from_tuning_is_used(stored, caplog):
    kiln.tune(stored / "model.onnx", "log.jsonl", budget=3)
    assert json.loads(Path("log.jsonl").read_text().splitlines()[-1])["kind"] == "verdict"
    with caplog.at_level("INFO", "kiln"):
        model = kiln.compile(stored / "model.onnx", log="log.jsonl")
    assert "kernels were searched" in caplog.text
    np.testing.assert_allclose(model(np.load(stored / "input.npy"))[0], np.load(stored / "output.npy"), atol=1e-4)


def test_ctrl_c_stops_tuning_and_keeps_the_log(stored):
    script = f"import kiln; kiln.tune({str(stored / 'model.onnx')!r}, 'log.jsonl', budget='1h')"
    log = Path("log.jsonl")
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (log.exists() and log.stat().st_size):
            time.sleep(0.05)
        os.kill(process.pid, signal.SIGINT)
        assert process.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")
    assert json.loads(log.read_text().splitlines()[0])["kiln_log"] == 2


def test_the_documented_examples_run(root, capsys):
    Path("examples").symlink_to(root / "examples")
    for page in "README.md", "docs/python.md":
        blocks = re.findall(r"^```python tested\n(.*?)^```", (root / page).read_text(), re.DOTALL | re.MULTILINE)
        exec("".join(blocks), {})
        assert "(0, 4)" in capsys.readouterr().out, "an empty picture has no boxes"


def test_runs_that_are_started_overlap_and_keep_their_arrays(subtraction):
    model = kiln.compile(subtraction)
    runs = [model.start([A + frame, B]) for frame in range(3)]
    for frame, run in enumerate(runs):
        assert run.wait()[1].tolist() == (A + frame - B).tolist()
        assert run.done()
    assert runs[0].wait()[1].tolist() == (A - B).tolist()


def test_a_started_run_raises_when_it_is_waited_for(parse):
    model = kiln.compile(parse("(float[2] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }"))
    run = model.start([[1, 2], [5]])
    with pytest.raises(kiln.InputError, match="Gather"):
        run.wait()
    assert model.start([[1, 2], [1]]).wait()[0].tolist() == [2]


def test_a_started_run_is_cancelled_when_it_is_dropped(parse):
    body = "body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w) { d = Identity(c)  w = Neg(v) }"
    model = kiln.compile(parse(f"(int64 n, bool go, float[1] x) => (float[1] y) {{ y = Loop<{body}>(n, go, x) }}"))
    endless = model.start([2**62, True, [1]])
    assert not endless.done()
    del endless
    assert model(3, True, [1])[0].tolist() == [-1]


def test_buffers_stand_in_for_arrays(subtraction):
    model = kiln.compile(subtraction)
    a, out = model.buffer(model.inputs[0]), [model.buffer(info) for info in model.outputs]
    a.array[:] = A
    _, d = model.start([a, B], out=out).wait()
    assert np.shares_memory(d, out[1].array)
    del model, out
    assert d.tolist() == [[4, -1, 6]]


def test_takes_any_shape_within_its_ranges(subtraction):
    model = kiln.compile(subtraction, shapes={"a": [(1, 4), 3]})
    assert (model.inputs[1].least_shape, model.inputs[1].shape) == ((1, 3), (4, 3))
    for rows in 4, 1, 3:
        a = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)
        assert model(a, 2 * a)[1].tolist() == (-a).tolist()
        assert model.start([a, 3 * a]).wait()[1].tolist() == (-2 * a).tolist()
    with pytest.raises(kiln.InputError, match=r"float32\[1..4, 3\]"):
        model(np.ones((5, 3), np.float32), np.ones((5, 3), np.float32))
    with pytest.raises(kiln.InputError, match="the same size"):
        model(np.ones((1, 3), np.float32), np.ones((2, 3), np.float32))


def test_loads_a_file_in_a_python_that_lacks_memfd_create(subtraction, monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)
    assert [each.name for each in kiln.compile(subtraction).outputs] == ["y", "d"]
