#include "codegen/llvm/byte_instructions.h"

#include <llvm/ADT/SmallVector.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <algorithm>
#include <bit>

#include "codegen/llvm/lane_operands.h"
#include "support/error.h"

namespace kiln::codegen {
namespace {

using llvm::Value;
namespace ids = llvm::Intrinsic;

/// x86 shuffles and packs within blocks of this many bytes.
constexpr int64_t block_bytes = 16;

/// One instruction's intrinsics for 16, 32 and 64 bytes.
using ByWidth = std::array<ids::ID, 3>;
constexpr ByWidth vpdpbusd = {ids::x86_avx512_vpdpbusd_128, ids::x86_avx512_vpdpbusd_256, ids::x86_avx512_vpdpbusd_512};
constexpr ByWidth pmaddwd = {ids::x86_sse2_pmadd_wd, ids::x86_avx2_pmadd_wd, ids::x86_avx512_pmaddw_d_512};
constexpr ByWidth pmaddubsw = {ids::x86_ssse3_pmadd_ub_sw_128, ids::x86_avx2_pmadd_ub_sw,
                               ids::x86_avx512_pmaddubs_w_512};
constexpr ByWidth packssdw = {ids::x86_sse2_packssdw_128, ids::x86_avx2_packssdw, ids::x86_avx512_packssdw_512};
constexpr ByWidth packsswb = {ids::x86_sse2_packsswb_128, ids::x86_avx2_packsswb, ids::x86_avx512_packsswb_512};
constexpr ByWidth packuswb = {ids::x86_sse2_packuswb_128, ids::x86_avx2_packuswb, ids::x86_avx512_packuswb_512};
constexpr ByWidth pshufb = {ids::x86_ssse3_pshuf_b_128, ids::x86_avx2_pshuf_b, ids::x86_avx512_pshuf_b_512};

bool is_arm(const Target& target) { return target.has(Feature::armv8); }

int64_t bytes_in(const Value* vector) {
  return static_cast<int64_t>(vector->getType()->getPrimitiveSizeInBits().getFixedValue() / 8);
}

/// The same bits, as lanes of another type.
Value* as(Builder& builder, Type element, Value* vector) {
  return builder.CreateBitCast(vector, builder.register_type(element.with_lanes(bytes_in(vector) / element.bytes())));
}

Value* splat_like(Value* vector, int64_t number) { return llvm::ConstantInt::getSigned(vector->getType(), number); }

/// Passes each operand's bits as the type that the intrinsic declares, which differs between versions of LLVM.
Value* call(Builder& builder, const ByWidth& instruction, llvm::ArrayRef<Value*> operands) {
  const auto blocks = static_cast<uint64_t>(bytes_in(operands[0]) / block_bytes);
  const ids::ID intrinsic = instruction.at(std::countr_zero(blocks));
  llvm::SmallVector<Value*> arguments;
  for (const auto [operand, type] : llvm::zip_equal(operands, ids::getType(builder.getContext(), intrinsic)->params()))
    arguments.push_back(builder.CreateBitCast(operand, type));
  return builder.CreateIntrinsic(intrinsic, {}, arguments);
}

/// Lane i is the lane `source(i)` of `a` followed by `b`.
Value* pick(Builder& builder, Value* a, Value* b, int64_t lanes, llvm::function_ref<int64_t(int64_t)> source) {
  llvm::SmallVector<int> picks;
  for (int64_t lane = 0; lane < lanes; ++lane) picks.push_back(static_cast<int>(source(lane)));
  return builder.CreateShuffleVector(a, b, picks);
}

Value* joined(Builder& builder, Value* a, Value* b) {
  return pick(builder, a, b, 2 * Builder::lanes_of(a), [](int64_t lane) { return lane; });
}

/// The first or the second byte of each pair, as an int16.
Value* byte_of_pairs(Builder& builder, Value* words, bool is_second, bool is_signed) {
  Value* pairs = as(builder, int16, words);
  if (!is_signed) return is_second ? builder.CreateLShr(pairs, 8) : builder.CreateAnd(pairs, 0xff);
  return builder.CreateAShr(is_second ? pairs : builder.CreateShl(pairs, 8), 8);
}

Value* x86_dot(Builder& builder, const Target& target, const Expr& dot, Value* left, Value* right, Value* total) {
  const bool is_signed = dot.operand(0).type().is_signed();
  if (dot.op() == Op::pair_dot) return builder.CreateAdd(total, call(builder, pmaddwd, {left, right}));
  if (target.has_dot() && !is_signed) return call(builder, vpdpbusd, {total, left, right});
  if (dot.op() == Op::short_dot && !is_signed) {
    Value* pairs = call(builder, pmaddubsw, {left, right});
    return builder.CreateAdd(total, call(builder, pmaddwd, {pairs, splat_like(pairs, 1)}));
  }
  for (const bool is_second : {false, true}) {
    Value* products =
        call(builder, pmaddwd,
             {byte_of_pairs(builder, left, is_second, is_signed), byte_of_pairs(builder, right, is_second, true)});
    total = builder.CreateAdd(total, products);
  }
  return total;
}

Value* arm_dot(Builder& builder, const Target& target, const Expr& dot, Value* left, Value* right, Value* total) {
  const bool is_signed = dot.operand(0).type().is_signed();
  ensure(dot.op() != Op::pair_dot, "an Arm kernel has an operation that only x86 has");
  if (target.has_dot() && is_signed) {
    // Only the last operand can be a lane of a register, and it is the left one that schedules broadcast.
    return builder.CreateIntrinsic(ids::aarch64_neon_sdot,
                                   {total->getType(), builder.register_type(int8.with_lanes(16))},
                                   {total, as(builder, int8, right), as(builder, int8, left)});
  }
  llvm::Type* shorts = builder.register_type(int16.with_lanes(8));
  const auto products = [&](int64_t half) -> Value* {
    const auto half_of_words = [&](Value* words) {
      auto* splat = llvm::dyn_cast<llvm::ShuffleVectorInst>(words);
      if (splat == nullptr || !splat->isZeroEltSplat())
        return as(
            builder, int8,
            builder.CreateTrunc(builder.CreateLShr(words, 16 * half), builder.register_type(int16.with_lanes(4))));
      Value* halves = as(builder, int16, splat->getOperand(0));
      return as(builder, int8, pick(builder, halves, halves, 4, [&](int64_t) { return half; }));
    };
    Value* a = half_of_words(left);
    Value* b = half_of_words(right);
    if (is_signed) return builder.CreateIntrinsic(ids::aarch64_neon_smull, {shorts}, {a, b});
    return builder.CreateMul(builder.CreateZExt(a, shorts), builder.CreateSExt(b, shorts));
  };
  const auto accumulate = [&](Value* sum, Value* terms) {
    return builder.CreateAdd(sum, builder.CreateIntrinsic(ids::aarch64_neon_saddlp, {sum->getType(), shorts}, {terms}));
  };
  Value* first = products(0);
  if (dot.op() == Op::short_dot) return accumulate(total, builder.CreateAdd(first, products(1)));
  total = accumulate(total, first);
  return accumulate(total, products(1));
}

Value* bf16_dot(Builder& builder, const Target& target, Value* left, Value* right, Value* total) {
  llvm::Type* pairs = llvm::FixedVectorType::get(builder.getBFloatTy(), bytes_in(total) / 2);
  const std::array operands = {total, builder.CreateBitCast(left, pairs), builder.CreateBitCast(right, pairs)};
  if (is_arm(target)) return builder.CreateIntrinsic(ids::aarch64_neon_bfdot, {total->getType(), pairs}, operands);
  return call(builder,
              {ids::x86_avx512bf16_dpbf16ps_128, ids::x86_avx512bf16_dpbf16ps_256, ids::x86_avx512bf16_dpbf16ps_512},
              operands);
}

/// Four vectors have a word for each block in each of their own blocks. This exchanges the two.
Value* transpose_words(Builder& builder, Value* vector, int64_t columns) {
  Value* words = as(builder, int32, vector);
  const int64_t count = Builder::lanes_of(words);
  if (bytes_in(words) == block_bytes) return vector;
  const int64_t rows = count / columns;
  Value* moved = pick(builder, words, words, count, [&](int64_t word) { return word % rows * columns + word / rows; });
  // LLVM would merge this with the shuffles around it, into slower ones that move single bytes across blocks.
  return builder.CreateFreeze(builder.CreateBitCast(moved, vector->getType()));
}

/// Alternates the elements of the first or the second half of each block.
Value* zip(Builder& builder, Type element, Value* a, Value* b, int64_t half) {
  const int64_t lanes = bytes_in(a) / element.bytes();
  const int64_t in_block = block_bytes / element.bytes();
  return pick(builder, as(builder, element, a), as(builder, element, b), lanes, [&](int64_t lane) {
    return lane % 2 * lanes + lane / in_block * in_block + half * in_block / 2 + lane % in_block / 2;
  });
}

/// Floats near 1.5 × 2²³ are one apart, so adding that rounds a number and leaves it in the low bits. Arm's cores add
/// up to four times as fast as they convert.
Value* nearest_shorts(Builder& builder, Value* a, Value* b) {
  const auto rounded = [&](Value* reals) {
    return as(builder, int16, builder.CreateFAdd(reals, llvm::ConstantFP::get(reals->getType(), 0x1.8p23)));
  };
  Value* first = rounded(a);
  return pick(builder, first, rounded(b), Builder::lanes_of(first), [](int64_t lane) { return 2 * lane; });
}

/// `tbl` gives zero for an index beyond its four registers, and `tbx` leaves the lane alone.
Value* arm_look_up(Builder& builder, llvm::ArrayRef<Value*> table, Value* bytes) {
  constexpr size_t registers = 4;
  Value* result = nullptr;
  for (size_t first = 0; first < table.size(); first += registers) {
    llvm::SmallVector<Value*> operands(table.slice(first, registers));
    operands.push_back(builder.CreateSub(bytes, splat_like(bytes, static_cast<int8_t>(first * block_bytes))));
    if (result != nullptr) operands.insert(operands.begin(), result);
    result =
        builder.CreateIntrinsic(result ? ids::aarch64_neon_tbx4 : ids::aarch64_neon_tbl4, {bytes->getType()}, operands);
  }
  return result;
}

/// `pshufb` takes an index's low four bits, and gives zero if its top bit is set. The other three choose among results.
Value* shuffled_look_up(Builder& builder, llvm::ArrayRef<Value*> table, Value* bytes, size_t first, size_t count) {
  if (count == 1) {
    const auto in_row = [&](Value* row, Value* indices) {
      Value* repeated = pick(builder, row, row, bytes_in(bytes), [](int64_t lane) { return lane % block_bytes; });
      return call(builder, pshufb, {repeated, indices});
    };
    Value* low = in_row(table[first], bytes);
    return builder.CreateOr(low, in_row(table[first + table.size() / 2], builder.CreateXor(bytes, 0x80)));
  }
  const size_t half = count / 2;
  Value* low = shuffled_look_up(builder, table, bytes, first, half);
  Value* high = shuffled_look_up(builder, table, bytes, first + half, half);
  Value* bit_on_top = builder.CreateShl(as(builder, int16, bytes), 3 - std::countr_zero(half));
  return builder.CreateSelect(builder.CreateIsNeg(as(builder, int8, bit_on_top)), high, low);
}

}  // namespace

Value* emit_dot(Builder& builder, const Target& target, const Expr& dot, llvm::ArrayRef<Value*> operands) {
  if (dot.op() == Op::bf16_dot) return bf16_dot(builder, target, operands[0], operands[1], operands[2]);
  return (is_arm(target) ? arm_dot : x86_dot)(builder, target, dot, operands[0], operands[1], operands[2]);
}

Value* emit_matrix_product(Builder& builder, Value* left, Value* right, Value* total) {
  left = as(builder, int8, left);
  return builder.CreateIntrinsic(ids::aarch64_neon_smmla, {total->getType(), left->getType()},
                                 {total, left, as(builder, int8, right)});
}

Value* splat_from_lane(Builder& builder, Value* word) {
  Value* words = as(builder, int32, in_first_lane(builder, builder.CreateBitCast(word, builder.getFloatTy())));
  return pick(builder, words, words, block_bytes / word_bytes, [](int64_t) { return 0; });
}

Value* emit_spread(Builder& builder, Value* bytes) {
  llvm::Type* shorts = builder.register_type(int16.with_lanes(bytes_in(bytes)));
  return as(builder, int32, builder.CreateSExt(as(builder, int8, bytes), shorts));
}

Value* emit_nearest(Builder& builder, const Target& target, Value* reals) {
  llvm::Type* integers = builder.register_type(int32.with_lanes(Builder::lanes_of(reals)));
  if (is_arm(target)) return builder.CreateIntrinsic(ids::aarch64_neon_fcvtns, {integers, reals->getType()}, {reals});
  if (bytes_in(reals) < 64) return call(builder, {ids::x86_sse2_cvtps2dq, ids::x86_avx_cvt_ps2dq_256}, {reals});
  Value* all_lanes = builder.getInt16(0xffff);
  Value* current_rounding = builder.getInt32(4);
  return builder.CreateIntrinsic(ids::x86_avx512_mask_cvtps2dq_512, {},
                                 {reals, llvm::Constant::getNullValue(integers), all_lanes, current_rounding});
}

Value* emit_pack(Builder& builder, const std::array<Value*, word_bytes>& bytes, int64_t quarter) {
  const int64_t blocks = bytes_in(bytes[0]) / block_bytes;
  const auto pairs = [&](size_t first) {
    Value* a = transpose_words(builder, bytes.at(first), blocks);
    return zip(builder, int8, a, transpose_words(builder, bytes.at(first + 1), blocks), quarter / 2);
  };
  Value* low = pairs(0);
  return as(builder, int32, zip(builder, int16, low, pairs(2), quarter % 2));
}

Value* emit_saturation(Builder& builder, const Target& target, llvm::ArrayRef<Value*> wide, int64_t offset,
                       bool is_signed) {
  const auto narrow = [&](Type to, Value* a, Value* b) -> Value* {
    if (!is_arm(target)) return call(builder, to == int16 ? packssdw : (to == int8 ? packsswb : packuswb), {a, b});
    const auto half = [&](Value* longer) -> Value* {
      return builder.CreateIntrinsic(to.is_signed() ? ids::aarch64_neon_sqxtn : ids::aarch64_neon_sqxtun,
                                     {builder.register_type(to.with_lanes(Builder::lanes_of(longer)))}, {longer});
    };
    Value* low = half(a);
    return joined(builder, low, a == b ? llvm::PoisonValue::get(low->getType()) : half(b));
  };
  const auto shorts = [&](size_t first) {
    Value* a = wide[first];
    Value* b = wide[std::min(first + 1, wide.size() - 1)];
    Value* both = a->getType()->isFPOrFPVectorTy() ? nearest_shorts(builder, a, b) : narrow(int16, a, b);
    return offset == 0 ? both : builder.CreateBinaryIntrinsic(ids::sadd_sat, both, splat_like(both, offset));
  };
  Value* low = shorts(0);
  return transpose_words(builder, narrow(is_signed ? int8 : uint8, low, wide.size() > 2 ? shorts(2) : low), word_bytes);
}

int64_t table_vector_bytes(const Target& target) { return target.has(Feature::avx512vbmi) ? 64 : block_bytes; }

Value* emit_look_up(Builder& builder, const Target& target, llvm::ArrayRef<Value*> table, Value* bytes) {
  if (is_arm(target)) return arm_look_up(builder, table, bytes);
  if (!target.has(Feature::avx512vbmi)) return shuffled_look_up(builder, table, bytes, 0, table.size() / 2);
  const auto in_half = [&](size_t first) {
    return builder.CreateIntrinsic(ids::x86_avx512_vpermi2var_qi_512, {}, {table[first], bytes, table[first + 1]});
  };
  Value* low = in_half(0);
  Value* high = in_half(2);
  return builder.CreateSelect(builder.CreateIsNeg(bytes), high, low);
}

}  // namespace kiln::codegen
