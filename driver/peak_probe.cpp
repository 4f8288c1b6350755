#include "driver/peak_probe.h"

#include <limits>

#include "ops/implementations/tiling.h"
#include "ops/indexing.h"
#include "passes/lower.h"

namespace kiln {

PeakProbe make_peak_probe(const Target& target) {
  // A register tile of a small matrix product, summed over and over.
  constexpr int64_t depth = 32;
  constexpr int64_t repeats = 256;
  const int64_t rows = target.has_fma ? 6 : 5;
  const int64_t lanes = target.lanes(float32);
  const int64_t columns = lanes * target.vector_registers / 8;
  const Tensor left = placeholder("left", float32, {depth, rows});
  const Tensor right = placeholder("right", float32, {depth, columns});
  const Tensor total = reduce(Combiner::sum, {rows, columns}, {repeats, depth}, [&](const Index& i, const Index& r) {
    return Term{left[{r[1], i[0]}] * right[{r[1], i[1]}]};
  });
  const Tensor output = compute(total.shape(), [&](const Index& i) { return total[i]; });

  const Tensor buffer = buffer_for(output, "memory", depth * columns + rows * columns + depth * rows);
  Computation computation{.output = output, .parameters = {buffer}};
  int64_t start = 0;
  for (const Tensor& tensor : {right, output, left}) {
    computation.bindings[tensor] = {buffer, [=](const Index& index) { return start + flatten(index, tensor.shape()); }};
    start += tensor.element_capacity();
  }

  StageSchedule& outer = computation.schedule[output];
  outer.unroll(output.stage().axes[0]);
  split_into_vectors(outer, output.stage().axes[1], lanes);
  StageSchedule& inner = computation.schedule[total];
  inner.compute_at(output, outer.fuse({}));
  const auto [step, unrolled] = inner.split(total.reduction().axes[1], 4);
  inner.unroll(unrolled);
  inner.unroll(total.stage().axes[0]);
  inner.reorder(join({total.reduction().axes[0], step, unrolled, total.stage().axes[0]},
                     split_into_vectors(inner, total.stage().axes[1], lanes)));

  Kernel kernel = std::get<Kernel>(lower("kiln_peak_probe", computation));
  kernel.tasks = std::numeric_limits<int32_t>::max();  // The runtime asks for as many as its threads need.
  return {std::move(kernel), static_cast<uint64_t>(start * float32.bytes()),
          static_cast<uint64_t>(2 * rows * columns * depth * repeats)};
}

}  // namespace kiln
