// Tensors that no pure function defines, such as a prefix sum or a sorted order.
#pragma once

#include <any>
#include <concepts>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/knobs.h"
#include "ir/stmt.h"
#include "ir/target/target.h"

namespace kiln {

/// Makes a routine's kernels from its settings. The function captures nothing, so equal settings make equal kernels.
/// Passes replace tensors, so the settings hold none, and no run-time extent either: those come from the operands.
class KernelBuilder {
 public:
  /// `Build` takes (settings, target, operands, result), and may take `Knobs` after those. Any other placeholder that
  /// its kernels store to is a temporary, which starts uninitialised.
  template <std::equality_comparable Settings, std::default_initializable Build>
  KernelBuilder(Settings settings, Build /*build*/)
      : settings_(std::move(settings)),
        build_([](const std::any& erased, const Target& target, const std::vector<Tensor>& operands,
                  const Tensor& result, Knobs& knobs) {
          const auto& own = std::any_cast<const Settings&>(erased);
          if constexpr (std::invocable<Build, Settings, Target, std::vector<Tensor>, Tensor>) {
            return Build()(own, target, operands, result);
          } else {
            return Build()(own, target, operands, result, knobs);
          }
        }),
        are_equal_([](const std::any& a, const std::any& b) {
          return std::any_cast<const Settings&>(a) == std::any_cast<const Settings&>(b);
        }) {}

  /// For a function that captures. It equals only its own copies.
  static KernelBuilder unique(
      std::function<std::vector<Kernel>(const Target&, const std::vector<Tensor>&, const Tensor&)> build);

  std::vector<Kernel> operator()(const Target& target, const std::vector<Tensor>& operands, const Tensor& result,
                                 Knobs& knobs) const {
    return build_(settings_, target, operands, result, knobs);
  }
  bool operator==(const KernelBuilder& other) const {
    return build_ == other.build_ && are_equal_(settings_, other.settings_);
  }

 private:
  std::any settings_;
  std::vector<Kernel> (*build_)(const std::any&, const Target&, const std::vector<Tensor>&, const Tensor&, Knobs&);
  bool (*are_equal_)(const std::any&, const std::any&);
};

/// Fills a tensor by running kernels, written with `WorkGroup`, one after another.
struct Routine {
  std::string name;
  /// Stages with no reduction that belong to the routine, so that views and arithmetic can be fused into them.
  std::vector<Tensor> operands;
  KernelBuilder build;
  /// Set if the result is a count followed by that many entries. Lowering this scalar operand to k may drop entries,
  /// but none of the first k.
  std::optional<size_t> limit_operand{};
};

/// The result of `routine`, whose operands may be any tensors. It has the type, shape and range of `like`.
Tensor make_routine(const Tensor& like, Routine routine);

}  // namespace kiln
