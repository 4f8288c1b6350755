#include "tests/routines/harness.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <set>

#include "driver/compile.h"
#include "driver/merge_launches.h"
#include "driver/module_writer.h"
#include "driver/targets.h"
#include "graph/onnx/import.h"
#include "runtime/session.h"
#include "support/error.h"
#include "tests/gpu/harness/device.h"
#include "tests/support/plan_run.h"
#include "tests/support/random_decisions.h"

namespace kiln::test {
namespace {

/// Copies `from` into the first corner of `to`. Both are parts of arrays, from `dimension` inwards.
void copy_to_corner(std::span<const std::byte> from, const Extents& from_shape, std::span<std::byte> to,
                    const Extents& to_shape, size_t dimension = 0) {
  if (from.empty()) return;
  const auto inner = static_cast<std::ptrdiff_t>(dimension) + 1;
  if (std::equal(from_shape.begin() + inner, from_shape.end(), to_shape.begin() + inner)) {
    std::memcpy(to.data(), from.data(), from.size());
    return;
  }
  const size_t from_step = from.size() / from_shape[dimension];
  const size_t to_step = to.size() / to_shape[dimension];
  for (int64_t i = 0; i < from_shape[dimension]; ++i) {
    copy_to_corner(from.subspan(i * from_step, from_step), from_shape, to.subspan(i * to_step, to_step), to_shape,
                   dimension + 1);
  }
}

Array filled(Type type, const Extents& shape) {
  Array array(type, shape);
  if (array.size() > 0) std::memset(array.bytes().data(), type.is_bool() ? 1 : 0x7e, array.bytes().size());
  return array;
}

Array padded(const Array& array, const Array& like) {
  ensure(array.type() == like.type() && std::ranges::equal(array.shape(), like.shape(), std::less_equal()),
         "an array does not fit its input");
  if (array.shape() == like.shape()) return array;
  Array whole = filled(like.type(), like.shape());
  copy_to_corner(array.bytes(), array.shape(), whole.bytes(), whole.shape());
  return whole;
}

std::vector<Array> run_session(runtime::Session& session, const Graph& graph, const std::vector<Array>& values) {
  std::vector<kiln_input> inputs;
  inputs.reserve(values.size());
  for (const Array& value : values) inputs.push_back({value.bytes().data(), value.bytes().size()});
  std::vector<Array> results;
  std::vector<kiln_output> outputs;
  for (const Port& port : graph.outputs) {
    const Extents capacity = is_reserved(port.value) ? Extents{0} : port.value.capacity();
    const std::span<std::byte> bytes = results.emplace_back(filled(port.value.type(), capacity)).bytes();
    outputs.push_back({bytes.data(), bytes.size()});
  }
  session.run({inputs.data(), inputs.size(), outputs.data(), outputs.size()});
  for (size_t i = 0; i < results.size(); ++i) {
    const Array actual(results[i].type(), session.outputs()[i].shape);
    std::copy_n(session.output_data(i), actual.bytes().size(), actual.bytes().begin());
    results[i] = actual;
  }
  return results;
}

Runner runner_for(BackEnd back_end, const ModelFile& file, const Graph& graph, const CompileOptions& options) {
  if (back_end == BackEnd::evaluator) return std::bind_front(evaluate_graph, graph);
  GroupedModel model = back_end == BackEnd::interpreter ? group_model(graph, options.target, options.graph)
                                                        : read_model(file.path(), options);
  if (back_end == BackEnd::interpreter || back_end == BackEnd::threads) {
    Random random(seeds(1)[0] + graph.nodes.size());
    apply_decisions({.choices = random_schedules(layers_of(model, options.target).others, random)}, model,
                    options.target);
  }
  if (back_end == BackEnd::interpreter) {
    Plan plan = plan_model(std::move(model), options.target);
    merge_launches(plan);
    return std::bind_front(run_steps, std::move(plan));
  }
  const std::vector<std::byte> bytes = module_bytes(compile(std::move(model), options).contents);
  const auto session = std::make_shared<runtime::Session>(runtime::Model::load_from_memory(bytes.data(), bytes.size()),
                                                          back_end == BackEnd::threads ? 2 : 1);
  return [=](const std::vector<Array>& inputs) { return run_session(*session, graph, inputs); };
}

}  // namespace

void PrintTo(BackEnd back_end, std::ostream* out) {
  *out << std::array{"evaluator", "interpreter", "host", "threads", "device"}.at(static_cast<size_t>(back_end));
}

Target BackEndTest::target() {
  if (GetParam() == BackEnd::evaluator) return {};
  Target target = find_target("host");
  target.cores = GetParam() == BackEnd::threads ? 4 : 1;
  if (GetParam() == BackEnd::interpreter) {
    target.gpu = typical_gpu(GpuFamily::opencl);
    target.gpu->most_threads = 4;
  } else if (GetParam() == BackEnd::device) {
    target.gpu = typical_gpu(device_runs(GpuFamily::intel) ? GpuFamily::intel : portable_family());
  }
  return target;
}

int64_t BackEndTest::longest() {
  const bool interprets = GetParam() == BackEnd::evaluator || GetParam() == BackEnd::interpreter ||
                          (GetParam() == BackEnd::device && device().name.starts_with("Oclgrind"));
  return interprets ? 4'200 : 1'050'000;
}

Runner BackEndTest::compile(const Snippet& snippet, const std::string& outputs, const OperatorSet& cpu_ops) {
  const CompileOptions options{.target = target(), .import = snippet.import_options(), .graph = {.cpu_ops = cpu_ops}};
  const bool is_cpu = GetParam() == BackEnd::host || GetParam() == BackEnd::threads;
  const ModelFile file = snippet.file(outputs);
  const Graph graph = import_onnx(file.path(), options.import, is_cpu ? LoopForm::sequential : LoopForm::batched);
  const Runner run = runner_for(GetParam(), file, graph, options);
  return [run, like = snippet.inputs](std::vector<Array> inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = padded(inputs[i], like.at(i).second);
    return run(inputs);
  };
}

std::string cut(const std::string& result, const std::string& whole, const std::string& length, int64_t axis) {
  return fmt::format(
      "{0}_start = Constant<value=int64[1]{{0}}>()  {0}_axis = Constant<value=int64[1]{{{3}}}>()  "
      "{0} = Slice({1}, {0}_start, {2}, {0}_axis)  ",
      result, whole, length, axis);
}

std::vector<int64_t> lengths_around(const std::vector<int64_t>& sizes, int64_t most) {
  std::set<int64_t> lengths = {0, 1, most};
  for (const int64_t size : sizes) lengths.insert({size - 1, size, size + 1});
  std::erase_if(lengths, [&](int64_t length) { return length > most; });
  return {lengths.rbegin(), lengths.rend()};
}

std::vector<double> awkward_values(Random& random, int64_t count, int64_t spread, size_t rarity) {
  const std::vector<double> special = {infinity, -infinity, not_a_number, -0.0};
  std::vector<double> values(count);
  for (double& value : values) {
    const bool is_special = rarity > 0 && random.one_in(rarity);
    value = is_special ? random.pick(special) : static_cast<double>(random.between(-spread, spread));
  }
  return values;
}

}  // namespace kiln::test
