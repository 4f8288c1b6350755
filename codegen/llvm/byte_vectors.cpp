#include "codegen/llvm/byte_vectors.h"

#include <llvm/ADT/SmallVector.h>
#include <llvm/Analysis/VectorUtils.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <ranges>
#include <span>
#include <unordered_map>

#include "codegen/llvm/byte_instructions.h"
#include "codegen/llvm/operations.h"
#include "ir/byte_operations.h"
#include "ir/tensor.h"
#include "ir/traversal.h"

namespace kiln::codegen {
namespace {

using llvm::Value;
using Values = llvm::SmallVector<Value*>;

constexpr int64_t least_register_bytes = 16;

/// The narrowest register that holds this many bytes, or else the widest.
int64_t register_bytes(int64_t bytes, const Target& target) {
  const auto enough = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(bytes)));
  return std::clamp(enough, least_register_bytes, target.vector_bytes);
}

/// Whether lanes without meaning do an operation no harm, and its operands are no wider than 32 bits.
bool is_safe_in_parts(const Expr& expr) {
  const bool divides = Op::divide <= expr.op() && expr.op() <= Op::floor_modulo && expr.type().is_integer();
  return Op::cast <= expr.op() && expr.op() <= Op::round && !divides &&
         std::ranges::all_of(expr.operands(), [](const Expr& operand) { return operand.type().bits <= 32; });
}

/// Each lane of a vector of words that are loaded whole, from places that form no ramp. None for any other.
std::vector<Expr> scattered_words(const Expr& words) {
  const Expr& first = words.operand(0);
  if (first.op() != Op::load || first.operands().back().op() == Op::ramp) return {};
  std::vector<Expr> lanes;
  for (int64_t lane = 0; lane < words.type().lanes; ++lane) {
    const auto as_scalar = [&](const Expr& part) {
      if (part.op() == Op::ramp) return part.operand(0) + part.operand(1) * lane;
      return part.op() == Op::broadcast ? part.operand(0) : part;
    };
    if (!first_byte_of(lanes.emplace_back(rewrite(words, as_scalar)))) return {};
  }
  return lanes;
}

class ByteVectors {
 public:
  ByteVectors(Builder& builder, const Target& target, int64_t lanes, const std::function<Value*(const Expr&)>& value)
      : builder_(builder),
        target_(target),
        value_(value),
        lanes_(lanes),
        step_(register_bytes(lanes * word_bytes, target) / word_bytes) {}

  Value* in_parts(const Expr& expr) { return joined(parts_of(expr)); }

  Value* saturated(const Saturation& saturation, bool is_signed) {
    const bool takes_reals = saturation.value.op() == Op::short_nearest && target_.has(Feature::armv8);
    const Values wide = parts_of(takes_reals ? saturation.value.operand(0) : saturation.value);
    Values bytes;
    for (llvm::ArrayRef rest(wide); !rest.empty(); rest = rest.drop_front(rest.take_front(word_bytes).size()))
      bytes.push_back(emit_saturation(builder_, target_, rest.take_front(word_bytes), saturation.offset, is_signed));
    return joined(bytes);
  }

  Value* looked_up(const Tensor& table, const Expr& index) {
    Value* indices = value_(index);
    const int64_t row = table_vector_bytes(target_);
    Values rows;
    for (int64_t first = 0; first < byte_values; first += row) rows.push_back(value_(table[{ramp(first, 1, row)}]));

    const int64_t width = std::max(row, register_bytes(lanes_, target_));
    Values bytes;
    for (int64_t first = 0; first < lanes_; first += width)
      bytes.push_back(emit_look_up(builder_, target_, rows, builder_.take_lanes(indices, first, width)));
    return joined(bytes);
  }

 private:
  Value* joined(llvm::ArrayRef<Value*> parts) {
    if (lanes_ == 1) return builder_.CreateExtractElement(parts.front(), uint64_t{0});
    return builder_.take_lanes(parts.size() == 1 ? parts.front() : llvm::concatenateVectors(builder_, parts), 0,
                               lanes_);
  }

  Values parts_of(const Expr& expr) {
    Values parts;
    for (first_ = 0; first_ < lanes_; first_ += step_) {
      known_.clear();
      parts.push_back(part_of(expr));
    }
    return parts;
  }

  /// One register's lanes, from `first_` on.
  Value* part_of(const Expr& expr) {
    if (const auto known = known_.find(expr); known != known_.end()) return known->second;
    Value* part = emit_part(expr);
    return known_[expr] = part;
  }

  Value* emit_part(const Expr& expr) {
    const Op op = expr.op();
    if (op == Op::broadcast) return value_(broadcast(expr.operand(0), step_));
    if (op == Op::pack) return packed(expr);
    if (is_nearest(op)) return emit_nearest(builder_, target_, part_of(expr.operand(0)));
    if (op == Op::spread) return emit_spread(builder_, part_of(expr.operand(0)));
    if (is_dot(op)) return dot_product(expr);
    // LLVM would take a SiLU apart lane by lane, if it were three registers wide.
    if (op == Op::rough_divide && !target_.has(Feature::armv8)) return operation_on_parts(expr);
    if (op == Op::load && expr.operand(1).op() == Op::ramp && predicate_of(expr).op() == Op::broadcast) {
      const Expr& index = expr.operand(1);
      const Expr own =
          ramp(index.operand(0) + index.operand(1) * first_, index.operand(1), std::min(step_, lanes_ - first_));
      return builder_.take_lanes(value_(load(expr.tensor(), {own}, predicate_of(expr).operand(0))), 0, step_);
    }
    // Bytes are narrowed a register at a time. NEON also widens them so, whereas x86 widens as it loads.
    const bool widens = op == Op::cast && expr.operand(0).type().is_integer() && expr.operand(0).type().bits < 32;
    const bool is_narrowed = is_byte(expr.type()) && op != Op::bit_cast;
    if (!is_safe_in_parts(expr) || is_narrowed || (widens && target_.has(Feature::armv8)))
      return builder_.take_lanes(value_(expr), first_, step_);
    return operation_on_parts(expr);
  }

  Value* operation_on_parts(const Expr& expr) {
    Values operands;
    for (const Expr& operand : expr.operands()) operands.push_back(part_of(operand));
    return emit_operation(builder_, expr, operands, step_);
  }

  Value* dot_product(const Expr& expr) {
    Value* total = part_of(expr.operand(2));
    const Expr& word = expr.operand(0);
    Value* left = nullptr;
    if (word.op() == Op::broadcast && target_.has(Feature::armv8)) {
      left = splat_from_lane(builder_, value_(word.operand(0)));
    } else {
      left = part_of(word);
    }
    return emit_dot(builder_, target_, expr, {left, part_of(expr.operand(1)), total});
  }

  Value* packed(const Expr& word) {
    if (!word.type().is_vector()) return builder_.take_lanes(value_(word), 0, step_);
    if (const std::vector<Expr> lanes = scattered_words(word); !lanes.empty()) {
      Value* words = llvm::Constant::getNullValue(builder_.register_type(int32.with_lanes(step_)));
      for (int64_t lane = 0; lane < std::min(step_, lanes_ - first_); ++lane)
        words = builder_.CreateInsertElement(words, value_(lanes[first_ + lane]), lane);
      return words;
    }
    const int64_t width = step_ * word_bytes;
    std::array<Value*, word_bytes> bytes{};
    for (size_t position = 0; position < bytes.size(); ++position)
      bytes.at(position) = builder_.take_lanes(value_(word.operand(position)), first_ / width * width, width);
    return emit_pack(builder_, bytes, first_ % width / step_);
  }

  Builder& builder_;
  const Target& target_;
  const std::function<Value*(const Expr&)>& value_;
  int64_t lanes_;
  int64_t step_;
  int64_t first_ = 0;
  std::unordered_map<Expr, Value*> known_;
};

Value* scalar_word(Builder& builder, const Expr& word, const std::function<Value*(const Expr&)>& value) {
  Value* result = builder.getInt32(0);
  for (const Expr& part : word.operands() | std::views::reverse) {
    result = builder.CreateOr(builder.CreateShl(result, part.type().bits),
                              builder.CreateZExt(value(part), builder.getInt32Ty()));
  }
  return result;
}

/// A vector of words, with one load for as many as are adjacent in memory.
Value* gathered_words(Builder& builder, std::span<const Expr> words, const std::function<Value*(const Expr&)>& value) {
  const int64_t count = std::ssize(words);
  if (count == 1) return builder.CreateVectorSplat(1, value(words.front()));
  const Expr first = first_byte_of(words.front()).value_or(words.front());
  const int64_t elements = word_bytes / first.type().bytes();
  bool are_adjacent = first.op() == Op::load;
  for (int64_t i = 1; i < count && are_adjacent; ++i) {
    are_adjacent = first_byte_of(words[i]).value_or(words[i]) ==
                   load(first.tensor(), {first.operand(1) + i * elements}, predicate_of(first));
  }
  if (are_adjacent) {
    Value* run = value(load(first.tensor(), {ramp(first.operand(1), 1, count * elements)}, predicate_of(first)));
    return builder.CreateBitCast(run, builder.register_type(int32.with_lanes(count)));
  }
  return llvm::concatenateVectors(builder, {gathered_words(builder, words.first(count / 2), value),
                                            gathered_words(builder, words.subspan(count / 2), value)});
}

}  // namespace

Value* emit_byte_operation(Builder& builder, const Target& target, const Expr& expr,
                           const std::function<Value*(const Expr&)>& value) {
  const Op op = expr.op();
  const Type type = expr.type();
  const auto vectors = [&] { return ByteVectors(builder, target, type.lanes, value); };
  if (const auto matrices = target.has(Feature::i8mm) ? as_word_matrices(expr) : std::nullopt) {
    Value* total = value(matrices->total);
    Value* left = gathered_words(builder, matrices->left, value);
    return emit_matrix_product(builder, left, gathered_words(builder, matrices->right, value), total);
  }
  if (op == Op::pack && !type.is_vector()) return scalar_word(builder, expr, value);
  if (op == Op::pack || op == Op::spread || is_nearest(op) || is_dot(op)) return vectors().in_parts(expr);
  if (!type.is_vector() || !is_byte(type)) return nullptr;
  if (const auto saturation = as_saturation(expr)) return vectors().saturated(*saturation, type.is_signed());
  if (const auto index = looked_up_byte(expr)) return vectors().looked_up(expr.tensor(), *index);
  return nullptr;
}

}  // namespace kiln::codegen
