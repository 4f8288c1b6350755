import numpy as np
import pytest

import kiln

ONES = np.ones((2, 3), np.float32)


@pytest.fixture
def session(subtraction):
    return kiln.InferenceSession(subtraction)


@pytest.fixture
def binding(session):
    binding = session.io_binding()
    binding.bind_cpu_input("a", ONES)
    binding.bind_cpu_input("b", 3 * ONES)
    return binding


def test_outputs_come_in_the_order_of_binding_and_follow_the_next_run(session, binding):
    binding.bind_output("d")
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    d, y = binding.get_outputs()
    assert (d.numpy()[0, 0], y.numpy()[0, 0]) == (-2, 0)
    binding.bind_cpu_input("a", 9 * ONES)
    session.run_with_iobinding(binding, kiln.RunOptions())
    assert (d.shape(), d.data_type(), d.numpy()[0, 0], y.numpy()[0, 0]) == ([2, 3], "tensor(float)", 6, 6)
    assert [each[0, 0] for each in binding.copy_outputs_to_cpu()] == [6, 6]


@pytest.mark.parametrize("element_type", [np.float32, 1])
def test_each_run_reads_and_writes_the_bound_addresses(session, binding, element_type):
    a, d = np.zeros_like(ONES), np.zeros_like(ONES)
    binding.bind_input("a", "cpu", 0, element_type, a.shape, a.ctypes.data)
    binding.bind_output("d", "cpu", 0, element_type, d.shape, d.ctypes.data)
    for value in 5, 7:
        a[:] = value
        session.run_with_iobinding(binding)
        assert d.tolist() == (a - 3).tolist()


def test_a_state_may_be_bound_as_an_input_and_an_output(parse):
    session = kiln.InferenceSession(parse("(float[40, 40] x) => (float[40, 40] y) { y = Transpose(x) }"))
    start = np.arange(1600, dtype=np.float32).reshape(40, 40)
    state, binding = kiln.OrtValue.ortvalue_from_shape_and_type([40, 40], np.float32), session.io_binding()
    state.update_inplace(start)
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    for expected in start.T, start:
        session.run_with_iobinding(binding)
        assert state.numpy().tolist() == expected.tolist()


def test_runs_with_values(session):
    values = {"a": kiln.OrtValue.ortvalue_from_numpy(ONES), "b": kiln.OrtValue.ortvalue_from_numpy(3 * ONES)}
    assert session.run_with_ort_values(["d"], values)[0].numpy().tolist() == [[-2] * 3] * 2


@pytest.mark.parametrize("bound", [np.zeros((1, 3), np.float32), np.zeros((2, 3), np.float16)])
def test_memory_that_does_not_suit_an_output_is_left_alone(session, binding, bound):
    binding.bind_output("d", "cpu", 0, bound.dtype, bound.shape, bound.ctypes.data)
    with pytest.raises(kiln.InputError, match=r"'d' is float32\[2, 3\], but it is bound to"):
        session.run_with_iobinding(binding)
    assert not bound.any()


def test_refuses_what_cannot_be_bound(session, binding):
    with pytest.raises(kiln.InputError, match="no output is bound"):
        session.run_with_iobinding(binding)
    with pytest.raises(kiln.InputError, match="no output 'z'"):
        binding.bind_output("z")
    with pytest.raises(kiln.InputError, match="device 'cuda'"):
        binding.bind_output("d", "cuda")
    with pytest.raises(kiln.InputError, match="is null"):
        binding.bind_input("a", "cpu", 0, np.float32, (2, 3), 0)
    with pytest.raises(kiln.InputError, match="cannot have the shape"):
        binding.bind_input("a", "cpu", 0, np.float32, ("n", 3), ONES.ctypes.data)
    binding.bind_output("d")
    with pytest.raises(kiln.InputError, match="no value yet"):
        binding.get_outputs()
