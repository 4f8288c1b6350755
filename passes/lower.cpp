#include "passes/lower.h"

#include <fmt/format.h>

#include <algorithm>
#include "ir/traversal.h"
#include "ir/verifier.h"
#include "passes/bind_tensors.h"
#include "passes/build_loops.h"
#include "passes/compute_in_half.h"
#include "passes/distribute_lanes.h"
#include "passes/double_buffer.h"
#include "passes/drop_repeated_guards.h"
#include "passes/drop_repeated_prefetches.h"
#include "passes/expand_math.h"
#include "passes/merge_block_loads.h"
#include "passes/narrow_loops.h"
#include "passes/outline_phases.h"
#include "passes/outline_tasks.h"
#include "passes/outline_threads.h"
#include "passes/peel_borders.h"
#include "passes/place_barriers.h"
#include "passes/tensorize.h"
#include "passes/unroll.h"
#include "passes/vectorize.h"
#include "passes/watch_half_range.h"

namespace kiln {
namespace {

bool uses_threads(const Stmt& body) {
  bool found = false;
  visit(body, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    found = found || (loop != nullptr && (loop->kind == LoopKind::threaded || loop->double_buffer));
  });
  return found;
}

/// A kernel on its way through the passes, verified after each.
class Lowering {
 public:
  Lowering(const std::string& name, const Computation& computation, const PassObserver& observer)
      : computation_(computation),
        observer_(observer),
        kernel_{.name = name, .parameters = computation.parameters, .task = axis("task", 1)} {}

  OrRefusal<Kernel> run() && try {
    if (computation_.routine_kernel) {
      apply("bind_tensors", [&] { return bind_tensors(kernel_.name, *computation_.routine_kernel, computation_); });
      apply("outline_phases", [&] { return outline_phases(kernel_); });
    } else {
      follow_schedule();
    }
    const HalfUse& half = computation_.half;
    if (half.has_half_epilogues) apply("compute_in_half", [&] { return compute_in_half(kernel_.body); });
    apply("unroll", [&] { return unroll(kernel_.body); });
    apply("narrow_loops", [&] { return narrow_loops(kernel_.body); });
    apply("vectorize", [&] { return vectorize(kernel_.body); });
    apply("drop_repeated_prefetches", [&] { return drop_repeated_prefetches(kernel_.body); });
    level_ = Level::finished;
    apply("expand_math", [&] { return expand_math(kernel_.body, leeway()); });
    if (const int64_t sub_group = computation_.schedule.sub_group(); sub_group > 1) {
      apply("distribute_lanes", [&] { return distribute_lanes(kernel_, sub_group); });
      apply("merge_block_loads", [&] { return merge_block_loads(kernel_.body, sub_group); });
    }
    if (half.has_overflow_status) {
      kernel_.is_in_range = half.is_in_range;
    } else if (half.is_in_range.defined()) {
      apply("watch_half_range", [&] { return watch_half_range(kernel_.body, half.is_in_range); });
    }
    if (refusal_) return *std::move(refusal_);
    add_textures();
    kernel_.may_flush_denormals = computation_.may_flush_denormals;
    return std::move(kernel_);
  } catch (const InternalError& error) {
    throw InternalError(fmt::format("pass {} on kernel {}: {}", pass_, kernel_.name, error.what()));
  }

 private:
  [[nodiscard]] MathLeeway leeway() const {
    const bool narrows = computation_.half.narrows;
    return {computation_.may_flush_denormals, narrows, narrows && kernel_.parameters.front().type() == float16};
  }

  void add_textures() {
    for (const auto& [tensor, width] : computation_.schedule.textures()) {
      const Tensor& buffer = computation_.bindings.at(tensor).buffer;
      const auto operand = std::ranges::find(kernel_.parameters, buffer) - kernel_.parameters.begin();
      const int64_t texels = buffer.element_capacity() * buffer.type().bytes() / int64_t{abi::Texture::texel_bytes};
      kernel_.textures.push_back(
          {static_cast<uint32_t>(operand), static_cast<uint32_t>(width), static_cast<uint32_t>(texels / width)});
    }
  }

  void follow_schedule() {
    apply("build_loops", [&] { return build_loops(computation_); });
    apply("outline_tasks",
          [&] { return outline_tasks(kernel_, !uses_threads(kernel_.body), computation_.most_tasks); });
    apply("peel_borders", [&] { return peel_borders(kernel_.body); });
    if (!uses_threads(kernel_.body)) {
      apply("drop_repeated_guards", [&] { return drop_repeated_guards(kernel_.body); });
      return;
    }
    apply("tensorize", [&] { return tensorize(kernel_); });
    apply("place_barriers", [&] { return place_barriers(kernel_.body); });
    apply("outline_threads", [&] { return outline_threads(kernel_); });
    apply("double_buffer", [&] { return double_buffer(kernel_.body); });
  }

  /// Does nothing once a pass has refused.
  template <typename Pass>
  void apply(std::string_view name, const Pass& pass) {
    if (refusal_) return;
    pass_ = name;
    take(pass());
    if (refusal_) return;
    verify(kernel_, level_);
    if (observer_) observer_(name, kernel_);
  }

  void take(Stmt body) { kernel_.body = std::move(body); }
  void take(Kernel kernel) { kernel_ = std::move(kernel); }
  void take(Refusal refusal) { refusal_ = std::move(refusal); }
  template <typename Result>
  void take(OrRefusal<Result> result) {
    std::visit([this](auto& each) { take(std::move(each)); }, result);
  }

  const Computation& computation_;
  const PassObserver& observer_;
  Kernel kernel_;
  Level level_ = Level::loops;
  std::string_view pass_;
  std::optional<Refusal> refusal_;
};

}  // namespace

OrRefusal<Kernel> lower(const std::string& name, const Computation& computation, const PassObserver& observer) {
  return Lowering(name, computation, observer).run();
}

}  // namespace kiln
