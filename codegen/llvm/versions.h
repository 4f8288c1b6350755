// What differs between the versions of LLVM that Kiln builds with, which are 19 to 22.
#pragma once

#include <llvm/Config/llvm-config.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Triple.h>

namespace kiln::codegen {

/// The class that sets up a back end's passes.
#if LLVM_VERSION_MAJOR >= 20
using BackEnd = llvm::TargetMachine;
#else
using BackEnd = llvm::LLVMTargetMachine;
#endif

/// A triple in the form that LLVM's functions take.
inline auto triple_argument(const llvm::Triple& triple) {
#if LLVM_VERSION_MAJOR >= 21
  return triple;
#else
  return triple.str();
#endif
}

/// The position of the mask in a call of llvm.masked.load. Before version 22, an alignment precedes it.
constexpr unsigned mask_operand = LLVM_VERSION_MAJOR >= 22 ? 1 : 2;

}  // namespace kiln::codegen
