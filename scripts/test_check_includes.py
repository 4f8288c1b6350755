import unittest
from pathlib import Path

from check_includes import violations


def check(path: str, *includes: str) -> list[str]:
    return list(violations(Path(path), "".join(f"#include {include}\n" for include in includes)))


class CheckIncludesTest(unittest.TestCase):
    def test_accepts_own_folder_lower_folders_and_system_headers(self) -> None:
        includes = ['"graph/graph.h"', '"ops/conv.h"', "<onnx/onnx_pb.h>", "<vector>", "<sys/mman.h>"]
        self.assertEqual(check("graph/onnx/import.cpp", *includes), [])

    def test_names_the_line_and_the_alternatives(self) -> None:
        (message,) = check("ops/conv.cpp", "<vector>", '"graph/graph.h"')
        self.assertIn("ops/conv.cpp:2: ops may not include graph/graph.h; it may use fmt, ir, ops, ", message)

    def test_allows_one_header_without_its_folder(self) -> None:
        self.assertEqual(check("codegen/emit.cpp", '"runtime/abi.h"'), [])
        self.assertEqual(len(check("codegen/emit.cpp", '"runtime/cpu.h"')), 1)

    def test_keeps_libraries_out_of_the_runtime(self) -> None:
        includes = ["<fmt/format.h>", "<zip.h>", "<llvm/IR/Module.h>", "<boost/any.hpp>"]
        self.assertEqual(len(check("runtime/model.cpp", *includes)), len(includes))

    def test_sees_through_other_spellings(self) -> None:
        includes = ["<passes/lower.h>", '"../passes/lower.h"', '"ir/../passes/lower.h"']
        self.assertEqual(len(check("ir/expr.cpp", *includes)), len(includes))

    def test_keeps_the_compiler_out_of_what_a_board_runs(self) -> None:
        self.assertEqual(check("autotune/worker/service.cpp", '"driver/run/timing.h"', '"support/text.h"'), [])
        self.assertEqual(len(check("autotune/worker/service.cpp", '"driver/compile.h"', '"autotune/tune.h"')), 2)

    def test_keeps_the_tuner_and_the_tools_out_of_the_driver(self) -> None:
        self.assertEqual(len(check("driver/compile.cpp", '"autotune/log/log.h"', '"tools/common/outputs.h"')), 2)

    def test_tests_may_include_anything(self) -> None:
        self.assertEqual(check("tests/ir/expr_test.cpp", '"driver/compile.h"', "<gtest/gtest.h>"), [])

    def test_a_new_folder_needs_a_rule(self) -> None:
        (message,) = check("plugins/plugin.cpp")
        self.assertIn("no rule for the folder 'plugins'", message)
