#include "tests/support/program_run.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "passes/lower.h"

namespace kiln::test {
namespace {

using Space = Location::Space;

Array poisoned(Type type, const std::vector<int64_t>& shape) {
  Array array(type, shape);
  std::ranges::fill(array.bytes(), std::byte{0xff});
  return array;
}

class Machine {
 public:
  Machine(const Program& program, const std::vector<Array>& inputs)
      : spaces_{inputs,
                {},
                {poisoned(uint8, {static_cast<int64_t>(program.arena_bytes)})},
                program.constants,
                {poisoned(uint8, {static_cast<int64_t>(program.gpu_arena_bytes)})},
                program.gpu_constants} {
    for (const Port& output : program.outputs)
      outputs().push_back(poisoned(output.value.type(), output.value.capacity()));
  }

  std::vector<Array>& outputs() { return spaces_[static_cast<size_t>(Space::output)]; }

  /// An output at its actual shape.
  Array result(size_t output, const std::vector<std::optional<Location>>& extents) {
    const Array& whole = outputs()[output];
    std::vector<int64_t> shape = whole.shape();
    for (size_t d = 0; d < shape.size(); ++d) {
      if (const std::optional<Location>& extent = extents[d])
        std::memcpy(&shape[d], memory(*extent, sizeof(int64_t), Device::cpu).data(), sizeof(int64_t));
    }
    Array actual(whole.type(), shape);
    std::ranges::copy(whole.bytes().first(actual.bytes().size()), actual.bytes().begin());
    return actual;
  }

  void run(const Step& step) {
    if (step.computation) {
      launch(step, step.kernel ? *step.kernel : std::get<Kernel>(lower("kernel", *step.computation)));
    } else if (step.kind() == Step::Kind::copy) {
      std::ranges::copy(memory(step.operands[1], step.copied_bytes, other_than(step.device)),
                        memory(step.operands[0], step.copied_bytes, step.device).begin());
    } else if (memory(step.operands[0], 1, Device::cpu)[0] != std::byte{1}) {
      throw InputError(step.failure, "");
    }
  }

 private:
  std::span<std::byte> memory(const Location& location, size_t size, Device device) {
    const bool is_on_gpu = location.space == Space::gpu_arena || location.space == Space::gpu_constant;
    ensure(is_on_gpu == (device == Device::gpu), "an operand is on the wrong device");
    ensure(!is_on_gpu || location.offset % 64 == 0, "an operand on the GPU is misaligned");
    const std::span<std::byte> bytes = spaces_[static_cast<size_t>(location.space)].at(location.index).bytes();
    ensure(location.offset + size <= bytes.size(), "an operand runs past its memory");
    return bytes.subspan(location.offset, size);
  }

  void launch(const Step& step, const Kernel& kernel) {
    std::vector<Array> arguments;
    std::vector<std::vector<std::byte>> before;
    for (size_t i = 0; i < step.operands.size(); ++i) {
      const Tensor& parameter = kernel.parameters[i];
      ensure(step.device == Device::gpu || parameter.type() != float16, "the CPU is given float16");
      const std::span<std::byte> bytes = arguments.emplace_back(parameter.type(), parameter.capacity()).bytes();
      std::ranges::copy(memory(step.operands[i], bytes.size(), step.device), bytes.begin());
      before.emplace_back(bytes.begin(), bytes.end());
    }
    interpret(kernel, arguments);
    for (size_t i = 0; i < arguments.size(); ++i) {
      // Operands may overlap, though the elements that are written through them do not.
      const std::span<std::byte> after = arguments[i].bytes();
      const std::span<std::byte> home = memory(step.operands[i], after.size(), step.device);
      for (size_t byte = 0; byte < after.size(); ++byte) {
        if (after[byte] != before[i][byte]) home[byte] = after[byte];
      }
    }
  }

  std::array<std::vector<Array>, 6> spaces_;
};

}  // namespace

std::vector<Array> run_steps(const Program& program, const std::vector<Array>& inputs) {
  Machine machine(program, inputs);
  for (const Step& step : program.steps) machine.run(step);
  std::vector<Array> results;
  results.reserve(program.output_extents.size());
  for (const auto& extents : program.output_extents) results.push_back(machine.result(results.size(), extents));
  return results;
}

}  // namespace kiln::test
