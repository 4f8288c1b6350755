#include "ops/implementation.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ops/extents.h"
#include "ops/implementations/algorithms.h"
#include "ops/implementations/gpu/algorithms.h"
#include "ops/implementations/halves.h"
#include "ops/implementations/row_streaming.h"
#include "ops/implementations/winograd.h"
#include "ops/implementations/words.h"
#include "ops/indexing.h"

namespace kiln {
namespace {

OrRefusal<Candidate> authored_candidate(const Workload& workload) {
  return std::get<Authored>(workload.primitive.kind).candidate(workload);
}

std::vector<Algorithm> byte_algorithms_for(const Workload& workload) {
  const Target& target = workload.target;
  std::vector<Algorithm> all;
  std::vector<Algorithm> dense = {{"packed", on_words<packed_product_candidate>}};
  std::vector<Algorithm> widened = {{"widened_packed", on_pairs<packed_product_candidate>}};
  if (std::holds_alternative<Convolution>(workload.primitive.kind)) {
    all = {{"depthwise_dot", depthwise_dot_candidate},
           {"depthwise_short", depthwise_short_candidate},
           {"depthwise", depthwise_candidate}};
    // Without the instruction, NEON would only take the words apart again.
    if (target.has(Feature::armv8) && !target.has_dot()) std::swap(all[0], all[1]);
    dense = {{"pointwise", on_words<pointwise_candidate>}, {"direct", on_words<direct_candidate>}};
    widened = {{"widened_pointwise", on_pairs<pointwise_candidate>}, {"widened_direct", on_pairs<direct_candidate>}};
  }
  if (target.widens_bytes())
    dense.insert(does_widening_pay(workload) ? dense.begin() : dense.end(), widened.begin(), widened.end());
  all.insert(all.end(), dense.begin(), dense.end());
  return all;
}

}  // namespace

std::string_view name_of(Precision precision) {
  switch (precision) {
    case Precision::fp16: return "fp16";
    case Precision::bf16: return "bf16";
    case Precision::fp32: break;
  }
  return "fp32";
}

int64_t Workload::expected(const Expr& extent) const { return extent_at(extent, size_share); }

int64_t Workload::expected_batch(const Expr& extent) { return extent_at(extent, 0); }

int64_t Workload::expected_elements(const Tensor& images) const {
  return expected_batch(images.extent(0)) * expected(volume(tail(images.shape(), 1)));
}

KnobValues Candidate::defaults() const {
  KnobValues values;
  for (const Knob& knob : knobs) values[knob.name] = knob.default_value;
  return values;
}

std::vector<Algorithm> algorithms_for(const Workload& workload) {
  const Primitive& primitive = workload.primitive;
  if (std::holds_alternative<Authored>(primitive.kind)) return {{"authored", authored_candidate}};
  if (workload.target.gpu) return gpu_algorithms_for(primitive, *workload.target.gpu);
  if (!workload.producers.empty()) return {{"lines", row_streaming_candidate}};
  if (multiplies_bytes(primitive)) return byte_algorithms_for(workload);
  if (std::holds_alternative<Convolution>(primitive.kind)) {
    std::vector<Algorithm> all = {{"depthwise", in_half<depthwise_candidate>},
                                  {"pointwise", in_stored_half<pointwise_candidate>},
                                  {"direct", in_stored_half<direct_candidate>}};
    all.insert(does_winograd_pay(workload) ? all.end() - 1 : all.end(), {"winograd", in_half<winograd_candidate>});
    return all;
  }
  if (std::holds_alternative<Pooling>(primitive.kind)) return {{"window", in_half<pooling_candidate>}};
  if (std::holds_alternative<MatrixProduct>(primitive.kind)) {
    if (workload.has_constant_weights) return {{"packed", in_stored_half<packed_product_candidate>}};
    return {{"vector", vector_product_candidate},
            {"blocked", blocked_product_candidate},
            {"packed", packed_product_candidate}};
  }
  return {};
}

bool writes_channel_vectors(const Primitive& primitive) {
  return std::holds_alternative<Convolution>(primitive.kind) || std::holds_alternative<Pooling>(primitive.kind);
}

bool reads_channel_vectors(const Primitive& primitive) {
  return std::holds_alternative<Pooling>(primitive.kind) || is_depthwise(primitive);
}

std::vector<int64_t> counts_up_to(int64_t most) {
  std::vector<int64_t> counts(most);
  std::iota(counts.begin(), counts.end(), 1);
  return counts;
}

std::vector<int64_t> doublings_up_to(int64_t most, int64_t also) {
  std::vector<int64_t> counts = doublings_below(most);
  counts.insert(counts.end(), {most, also});
  std::ranges::sort(counts);
  counts.erase(std::unique(counts.begin(), counts.end()), counts.end());
  return counts;
}

}  // namespace kiln
