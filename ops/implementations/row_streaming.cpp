#include "ops/implementations/row_streaming.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/traversal.h"
#include "ops/implementations/halves.h"
#include "ops/implementations/stored_copy.h"
#include "ops/implementations/tiling.h"
#include "ops/implementations/winograd.h"
#include "ops/implementations/words.h"
#include "ops/indexing.h"

namespace kiln {
namespace {

/// How many lines of its input a line of a primitive's output spans.
int64_t lines_read(const Primitive& primitive) {
  const WindowAxis& down = window_of(primitive)->front();
  return (down.size - 1) * down.dilation + 1;
}

/// Each primitive as a workload of its own, first to last.
std::vector<Workload> layers_of(const Workload& workload) {
  std::vector<Workload> layers;
  const auto add = [&](const Primitive& primitive, int64_t input_channel_block) {
    Workload layer = workload;
    layer.primitive = primitive;
    layer.input_channel_block = input_channel_block;
    layer.producers.clear();
    // What streams in is made in the type that the layer computes in.
    if (!layers.empty() || !workload.producers.front().primitive) {
      layer.input_storage = float16;
      if (!sums_in_half(layer)) layer.input_storage = float32;
    }
    layers.push_back(std::move(layer));
  };
  for (const Producer& producer : workload.producers) {
    if (producer.primitive) add(*producer.primitive, producer.input_channel_block);
  }
  add(workload.primitive, workload.input_channel_block);
  return layers;
}

OrRefusal<Candidate> one_row_candidate(Workload layer) {
  const Window* window = window_of(layer.primitive);
  if (window == nullptr || window->size() != 2) return Refusal{"a layer is not a window over an image"};
  layer.is_one_row = true;
  for (const Algorithm& algorithm : algorithms_for(layer)) {
    if (OrRefusal<Candidate> answer = algorithm.candidate(layer); std::holds_alternative<Candidate>(answer))
      return answer;
  }
  return Refusal{"a layer has no implementation"};
}

std::string numbered(const std::string& knob, size_t layer) { return fmt::format("{}.{}", knob, layer + 1); }

struct Link {
  Tensor input;
  bool overlaps = false;  ///< Whether neighbouring lines of its output read some of the same input.
  std::function<void(Schedule&, const Tensor&)> schedule;
};

void schedule_elementwise(Schedule& all, const Tensor& line, int64_t lanes) {
  StageSchedule& stage = all[line];
  const Index& axes = line.stage().axes;
  const auto [vector, lane] = stage.split(axes[1], lanes);
  stage.reorder({axes[3], vector, lane});
  stage.peel(vector);
  stage.vectorize(lane);
}

/// Only the first link may be elementwise, with no input.
void schedule_links(Schedule& all, const Tensor& output, const std::vector<Link>& links, int64_t bands) {
  const auto put_lines_outside = [&](const Tensor& image) {
    const Index& axes = image.stage().axes;
    all[image].reorder({axes[2], axes[1]});
    return axes[2];
  };
  const auto [band, line] = all[output].split_evenly(put_lines_outside(output), bands);
  all[output].parallel(output.stage().axes[0]);
  all[output].parallel(band);

  Attachment user{output, line};
  for (size_t position = links.size() - 1; position > 0; --position) {
    const Link& link = links[position];
    link.schedule(all, user.consumer);
    if (link.overlaps) {
      all[link.input].compute_at(output, line);
      all[link.input].slide();
    } else {
      all[link.input].compute_at(user.consumer, user.loop);
    }
    user = {link.input, put_lines_outside(link.input)};
  }
  links.front().schedule(all, user.consumer);
}

OrRefusal<Implementation> implement_chain(const Workload& workload, const KnobValues& knobs) {
  std::vector<Link> links;
  std::vector<Tensor> definitions;
  for (const Producer& producer : workload.producers) {
    if (producer.primitive) {
      definitions.push_back(producer.definition);
    } else {
      links.push_back({.schedule = [target = workload.target](Schedule& all, const Tensor& line) {
        schedule_elementwise(all, line, target.lanes(line.type()));
      }});
    }
  }

  Implementation whole;
  TensorMap replacements;
  std::vector<Workload> layers = layers_of(workload);
  for (size_t position = 0; position < layers.size(); ++position) {
    Primitive& primitive = layers[position].primitive;
    primitive.operands[0] = relink(primitive.operands[0], replacements);
    if (layers[position].input_storage == float16 && sums_in_half(layers[position]))
      primitive.operands[0] = cast_stage(primitive.operands[0], float16);
    const auto candidate = std::get<Candidate>(one_row_candidate(layers[position]));
    KnobValues own;
    for (const Knob& knob : candidate.knobs) own[knob.name] = knobs.at(numbered(knob.name, position));
    const OrRefusal<Implementation> answer = candidate.implement(own);
    if (const auto* refusal = std::get_if<Refusal>(&answer)) return *refusal;

    const auto& layer = std::get<Implementation>(answer);
    links.push_back({primitive.operands[0], lines_read(primitive) > 1, layer.schedule});
    whole.result = layer.result;
    whole.prepared.insert(whole.prepared.end(), layer.prepared.begin(), layer.prepared.end());
    if (position < definitions.size()) replacements.emplace(definitions[position], layer.result);
    // Later layers read it through this one's result, which must not be rebuilt.
    replacements.emplace(layer.result, layer.result);
  }
  whole.schedule = [links, bands = knobs.at("bands")](Schedule& all, const Tensor& output) {
    schedule_links(all, output, links, bands);
  };
  return whole;
}

int64_t bytes_of(const Tensor& tensor) { return tensor.element_capacity() * tensor.type().bytes(); }

/// Each band fills the rings anew, so an image has the fewest that give every thread the same number.
int64_t bands_wanted(const Workload& workload) {
  return workload.target.threads() /
         std::gcd(workload.target.threads(), Workload::expected_batch(workload.primitive.operands[0].extent(0)));
}

/// Every line uses all the weights, so they must stay in the cache.
int64_t weight_bytes_of(const std::vector<Workload>& layers) {
  int64_t bytes = 0;
  for (const Workload& layer : layers) {
    const Primitive primitive = restated_in_half(layer).primitive;
    if (std::holds_alternative<Convolution>(primitive.kind)) bytes += bytes_of(primitive.operands[1]);
  }
  return bytes;
}

bool is_faster_whole(const Workload& layer) {
  if (multiplies_bytes(layer.primitive))
    return layer.target.widens_bytes() && !is_pointwise(layer.primitive) && does_widening_pay(layer);
  return std::holds_alternative<Convolution>(layer.primitive.kind) && does_winograd_pay(layer);
}

}  // namespace

OrRefusal<Candidate> row_streaming_candidate(const Workload& workload) {
  const std::vector<Workload> layers = layers_of(workload);
  std::vector<Knob> knobs;
  for (size_t position = 0; position < layers.size(); ++position) {
    const OrRefusal<Candidate> answer = one_row_candidate(layers[position]);
    if (const auto* refusal = std::get_if<Refusal>(&answer)) return *refusal;
    for (const Knob& knob : std::get<Candidate>(answer).knobs)
      knobs.push_back({numbered(knob.name, position), knob.choices, knob.default_value});
  }
  const int64_t lines = workload.expected(window_of(workload.primitive)->front().outputs);
  const int64_t bands = std::min(bands_wanted(workload), lines);
  knobs.push_back({"bands", doublings_up_to(std::min(tasks_wanted(workload.target), lines), bands), bands});
  return Candidate{"what passes between the layers stays in the cache", knobs,
                   [workload](const KnobValues& values) { return implement_chain(workload, values); }};
}

bool may_chain_pay(const Workload& workload) {
  if (std::holds_alternative<Refusal>(row_streaming_candidate(workload))) return false;
  const std::vector<Workload> layers = layers_of(workload);
  return workload.expected(window_of(workload.primitive)->front().outputs) >= 4 * bands_wanted(workload) &&
         weight_bytes_of(layers) <= workload.target.l2_bytes && std::ranges::none_of(layers, is_faster_whole);
}

bool is_chain_worthwhile(const Workload& workload) {
  const Target& target = workload.target;
  if (std::holds_alternative<Refusal>(row_streaming_candidate(workload))) return false;

  const std::vector<Workload> layers = layers_of(workload);
  int64_t resident = weight_bytes_of(layers);
  int64_t lines = 1;
  int64_t repeated = 0;  // Lines of the first value inside the kernel that two bands both make.
  for (size_t position = layers.size(); position-- > 0;) {
    const Primitive primitive = restated_in_half(layers[position]).primitive;
    const Tensor& input = primitive.operands[0];
    const int64_t stride = window_of(primitive)->front().stride;
    lines = (lines - 1) * stride + lines_read(primitive);
    resident += (lines_read(primitive) > 1 ? lines : 1) * input.capacity(1) * input.capacity(3) * input.type().bytes();
    if (position == 0 && workload.producers.front().primitive) break;
    // A smaller value stays in L2 anyway, beside what is read and written with it.
    if (2 * workload.expected_elements(input) * input.type().bytes() < target.threads() * target.l2_bytes) return false;
    repeated = repeated * stride + std::max<int64_t>(lines_read(primitive) - stride, 0);
    if (8 * repeated * (bands_wanted(workload) - 1) > workload.expected(input.extent(2))) return false;
  }
  return 2 * resident <= target.l2_bytes && std::ranges::none_of(layers, is_faster_whole);
}

}  // namespace kiln
