// The ways to compute a primitive. Each refuses with a reason, or gives stages, knobs and a default for each knob.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/knobs.h"
#include "ir/schedule.h"
#include "ir/target/target.h"
#include "ops/primitive.h"
#include "support/error.h"

namespace kiln {

enum class Precision : uint8_t { fp32, fp16, bf16 };

/// As in `--precision`.
std::string_view name_of(Precision precision);

/// The shortcuts that the user allows.
struct NumericOptions {
  Precision precision = Precision::fp32;
  bool allows_winograd = true;

  [[nodiscard]] bool prefers_half() const { return precision == Precision::fp16; }
};

/// A layer that shares the kernel of the one after it, and streams its result to it a row at a time.
struct Producer {
  std::optional<Primitive> primitive;  ///< None if the layer is elementwise.
  Tensor definition;                   ///< The primitive's plain stage, which the next layer's input is made from.
  int64_t input_channel_block = 1;
};

struct Workload {
  Primitive primitive;
  Target target;
  int64_t input_channel_block = 1;  ///< How many channels of the first operand lie side by side in memory.

  // Set for GPUs only. A channel block is 1 if the tensor is row-major, all the channels if it is channels-last, and
  // otherwise a divisor b of them: [N, C/b, H, W, b].
  int64_t output_channel_block = 1;  ///< Of what the kernel stores.
  /// Whether every run of side-by-side channels (for a row-major tensor, every row) starts at a multiple of 16 bytes.
  bool input_is_aligned = false;
  bool output_is_aligned = false;

  /// What the first operand's buffer holds: float16 under `--precision fp16`. Of a chain, that of its first layer.
  Type input_storage = float32;
  Type output_storage = float32;
  /// Whether products and short sums may be computed in float16. If so, constant float32 stages in `prepared` are
  /// stored as float16.
  bool allows_half = false;
  bool allows_bf16 = false;       ///< Whether the operands of products may be rounded to bfloat16.
  bool has_half_weights = false;  ///< Set for CPUs only.

  bool has_constant_weights = true;  ///< Whether the operands after the first are known at compile time.
  /// For a matrix product: whether the elements of each operand's rows lie side by side, as they do unless transposed.
  std::array<bool, 2> has_dense_rows = {true, true};
  std::vector<Producer> producers;  ///< First to last.
  /// Whether to schedule just one row of an image, on one thread, and leave the loops over images and rows alone.
  bool is_one_row = false;
  NumericOptions numerics;
  double size_share = 0.5;  ///< Defaults suit open dimensions that are this far through their ranges.

  /// The value of a dimension that the defaults should suit.
  [[nodiscard]] int64_t expected(const Expr& extent) const;
  /// Likewise for a count of images. An open one may be small, and the threads must have work even then.
  [[nodiscard]] static int64_t expected_batch(const Expr& extent);
  [[nodiscard]] int64_t expected_elements(const Tensor& images) const;
};

/// One schedule for a kernel, as data.
struct Choice {
  std::string implementation;
  KnobValues knobs;

  auto operator<=>(const Choice&) const = default;
};

/// The name of the schedule that any stages can have.
constexpr const char* generic_implementation = "generic";

/// A primitive as stages. They equal `define(primitive)`, but are shaped for a schedule.
struct Implementation {
  Tensor result;

  /// Stages of the operands to compute before the kernel: at compile time, if the operands are constant.
  std::vector<Tensor> prepared;

  /// Schedules the kernel's output, which is an elementwise function of `result`, and the stages behind `result`.
  std::function<void(Schedule&, const Tensor& output)> schedule;

  /// Stages that are kernels of their own and need a schedule, such as the parts of a sum that is split across
  /// work-groups. They run after `prepared`, in this order, and are stored densely at their own precision.
  struct Earlier {
    Tensor stage;
    std::function<void(Schedule&)> schedule;
  };
  std::vector<Earlier> earlier;

  /// Stages for rare inputs, such as Winograd's test for NaN and its direct sum. They do not count as work.
  std::vector<Tensor> safeguards;

  /// Another way to compute one of the stages, for the runs in which open dimensions are too small for this one. It is
  /// a kernel of its own, and in each run one of the two returns at once.
  struct SmallCase {
    Expr applies;
    Tensor replaced;
    Tensor result;
    std::function<void(Schedule&, const Tensor& output)> schedule;
    std::string reason;
    KnobValues knobs;
  };
  std::optional<SmallCase> small_case;
};

struct Candidate {
  std::string reason;
  std::vector<Knob> knobs;
  std::function<OrRefusal<Implementation>(const KnobValues&)> implement;

  [[nodiscard]] KnobValues defaults() const;
};

struct Algorithm {
  std::string_view name;
  OrRefusal<Candidate> (*candidate)(const Workload&);
};

/// Best first. A primitive that all of them refuse takes the generic schedule.
std::vector<Algorithm> algorithms_for(const Workload& workload);

/// Whether the implementations put channels in vector lanes, and so write, or read, channels that lie side by side.
bool writes_channel_vectors(const Primitive& primitive);
bool reads_channel_vectors(const Primitive& primitive);

/// 1, 2, ..., `most`.
std::vector<int64_t> counts_up_to(int64_t most);
/// 1, 2, 4, ... below `most`, then `most`, with `also` in its place among them.
std::vector<int64_t> doublings_up_to(int64_t most, int64_t also);

}  // namespace kiln
