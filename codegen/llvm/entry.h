#pragma once

#include "codegen/c_function.h"

namespace llvm {
class Module;
}

namespace kiln::codegen {

/// Adds the function to a module that holds its kernels, and hides all else. Scratch memory follows the arena.
void emit_entry(llvm::Module& module, const CFunction& function, std::span<const Kernel> kernels, const Target& target);

}  // namespace kiln::codegen
