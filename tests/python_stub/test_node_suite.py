"""A sample of ONNX's own node tests, whose answers owe nothing to Kiln's definitions."""

import warnings

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

import kiln
import kiln.backend


def sample():
    """The first and the last case of each operator."""
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    by_operator = {}
    for case in sorted(cases, key=lambda case: case.name):
        if len(case.model.graph.node) == 1:
            by_operator.setdefault(case.model.graph.node[0].op_type, []).append(case)
    return {case.name: case for group in by_operator.values() for case in (group[0], group[-1])}.values()


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def test_each_case_is_right_or_refused():
    passed = set()
    for case in sample():
        graph = case.model.graph
        if not all(value.type.HasField("tensor_type") for value in [*graph.input, *graph.output]):
            continue
        inputs, expected = ([as_array(value) for value in values] for values in case.data_sets[0])
        try:
            actual = kiln.backend.prepare(case.model, threads=1).run(inputs)
        except kiln.InputError:
            continue
        assert len(actual) == len(expected), case.name
        for ours, theirs in zip(actual, expected):
            # Half precision leaves room for one rounding.
            rtol = 2 * case.rtol if theirs.dtype == np.float16 else case.rtol
            np.testing.assert_allclose(ours, theirs, rtol, max(case.atol, 1e-6), err_msg=case.name, strict=True)
        passed.add(graph.node[0].op_type)
    assert {"Conv", "ConvTranspose", "CumSum", "LSTM", "NonMaxSuppression", "Resize", "RoiAlign", "TopK"} <= passed
    assert len(passed) >= 140
