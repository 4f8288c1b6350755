#include "codegen/llvm/float_environment.h"

#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <cstdint>

namespace kiln::codegen {
namespace {

/// MXCSR, or Arm's FPSR.
llvm::Value* read_status(Builder& builder) {
  if (builder.is_arm())
    return builder.CreateIntrinsic(llvm::Intrinsic::aarch64_get_fpsr, llvm::ArrayRef<llvm::Type*>(), {});
  llvm::Value* slot = builder.CreateAlloca(builder.getInt32Ty());
  builder.CreateIntrinsic(llvm::Intrinsic::x86_sse_stmxcsr, {}, {slot});
  return builder.CreateLoad(builder.getInt32Ty(), slot);
}

void write_status(Builder& builder, llvm::Value* status) {
  if (builder.is_arm()) {
    builder.CreateIntrinsic(llvm::Intrinsic::aarch64_set_fpsr, {}, {status});
    return;
  }
  llvm::Value* slot = builder.CreateAlloca(builder.getInt32Ty());
  builder.CreateStore(status, slot);
  builder.CreateIntrinsic(llvm::Intrinsic::x86_sse_ldmxcsr, {}, {slot});
}

}  // namespace

void with_denormals_flushed(Builder& builder, llvm::function_ref<void()> body) {
  // Arm's cores compute denormals at full speed.
  if (builder.is_arm()) {
    body();
    return;
  }
  constexpr uint32_t flush_results_and_operands = 0x8040;
  llvm::Value* saved = read_status(builder);
  write_status(builder, builder.CreateOr(saved, flush_results_and_operands));
  body();
  write_status(builder, saved);
}

void with_overflow_noted(Builder& builder, llvm::Value* flag, llvm::function_ref<void()> body) {
  const uint32_t overflow = builder.is_arm() ? 4 : 8;
  llvm::Value* saved = read_status(builder);
  write_status(builder, builder.CreateAnd(saved, ~overflow));
  body();
  llvm::Value* has_overflowed = builder.CreateIsNotNull(builder.CreateAnd(read_status(builder), overflow));
  write_status(builder, saved);
  // Several threads may store the same zero.
  const auto clear = [&] { builder.CreateStore(builder.getInt8(0), flag)->setAtomic(llvm::AtomicOrdering::Monotonic); };
  builder.when(has_overflowed, clear, /*is_rare=*/true);
}

}  // namespace kiln::codegen
