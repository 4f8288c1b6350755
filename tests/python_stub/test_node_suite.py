"""A sample of ONNX's own node tests, whose answers owe nothing to Kiln's definitions."""

import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

import kiln
import kiln.backend


def read_files(case):
    """The onnx that Python 3.9 gets has its cases in files."""
    folder = Path(case.model_dir)
    case.model = onnx.load(folder / "model.onnx")
    graph = case.model.graph
    case.data_sets = [
        [
            [
                onnx.load_tensor(folder / "test_data_set_0" / f"{kind}_{index}.pb")
                for index, value in enumerate(values)
                if value.type.HasField("tensor_type")
            ]
            for kind, values in (("input", graph.input), ("output", graph.output))
        ]
    ]


def sample():
    """The first and the last case of each operator."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    by_operator = {}
    for case in sorted(cases, key=lambda case: case.name):
        if case.model is None:
            if case.name.startswith("test_qlinearmatmul_") and "_int8" in case.name:
                continue  # Its answer wraps around, where later releases saturate.
            read_files(case)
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
