#include "ops/implementation.h"

#include <algorithm>
#include <numeric>

#include "ops/implementations/blocked_product.h"
#include "ops/implementations/channelwise.h"
#include "ops/implementations/dense_convolution.h"
#include "ops/implementations/gpu/families.h"
#include "ops/implementations/line_by_line.h"
#include "ops/implementations/matrix_product.h"
#include "ops/implementations/vector_product.h"
#include "ops/implementations/winograd.h"

namespace kiln {
namespace {

OrRefusal<Offer> offer_authored(const Problem& problem) {
  return std::get<Authored>(problem.primitive.kind).offer(problem);
}

}  // namespace

KnobValues Offer::defaults() const {
  KnobValues values;
  for (const Knob& knob : knobs) values[knob.name] = knob.standard;
  return values;
}

std::vector<Implementation> implementations_of(const Problem& problem) {
  const Primitive& primitive = problem.primitive;
  if (std::holds_alternative<Authored>(primitive.kind)) return {{"authored", offer_authored}};
  if (problem.target.gpu) return gpu_implementations_of(primitive, *problem.target.gpu);
  if (!problem.feeders.empty()) return {{"lines", offer_line_by_line}};
  if (std::holds_alternative<Convolution>(primitive.kind)) {
    std::vector<Implementation> all = {
        {"depthwise", offer_depthwise}, {"pointwise", offer_pointwise}, {"direct", offer_direct}};
    all.insert(does_winograd_pay(problem) ? all.end() - 1 : all.end(), {"winograd", offer_winograd});
    return all;
  }
  if (std::holds_alternative<Pooling>(primitive.kind)) return {{"window", offer_pooling}};
  if (std::holds_alternative<MatrixProduct>(primitive.kind)) {
    if (problem.has_constant_weights) return {{"packed", offer_packed_product}};
    return {{"vector", offer_vector_product}, {"blocked", offer_blocked_product}, {"packed", offer_packed_product}};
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
  std::vector<int64_t> counts = {most, also};
  for (int64_t count = 1; count < most; count *= 2) counts.push_back(count);
  std::ranges::sort(counts);
  counts.erase(std::unique(counts.begin(), counts.end()), counts.end());
  return counts;
}

}  // namespace kiln
