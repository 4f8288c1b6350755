#include "codegen/llvm/compile.h"

#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <algorithm>

#include "codegen/llvm/entry.h"
#include "codegen/llvm/machine.h"
#include "codegen/llvm/pipeline.h"
#include "codegen/llvm/statements.h"
#include "codegen/llvm/versions.h"
#include "support/error.h"

namespace kiln::codegen {
namespace {

void verify(const llvm::Module& module) {
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyModule(module, &stream)) fail_internally("the CPU back end emitted invalid LLVM IR:\n" + problems);
}

}  // namespace

ObjectCode compile_object(std::span<const Kernel> kernels, const Target& target, bool keep_listings,
                          const CFunction* entry) {
  const std::unique_ptr<llvm::TargetMachine> machine = make_machine(target);
  llvm::LLVMContext context;
  context.setDiscardValueNames(!keep_listings);
  llvm::Module module("kiln", context);
  module.setTargetTriple(triple_argument(machine->getTargetTriple()));
  module.setDataLayout(machine->createDataLayout());

  ObjectCode code;
  for (const Kernel& kernel : kernels) {
    code.scratch_bytes = std::max(code.scratch_bytes, emit_kernel(module, kernel, target));
  }
  if (entry != nullptr) emit_entry(module, *entry, kernels, target);
  verify(module);
  optimise(module, *machine, target);

  if (keep_listings) {
    llvm::raw_string_ostream(code.llvm_ir) << module;
    code.assembly = generate_file(*llvm::CloneModule(module), *machine, target, llvm::CodeGenFileType::AssemblyFile);
  }
  const std::string object = generate_file(module, *machine, target, llvm::CodeGenFileType::ObjectFile);
  const std::span<const std::byte> bytes = std::as_bytes(std::span(object));
  code.bytes.assign(bytes.begin(), bytes.end());
  return code;
}

}  // namespace kiln::codegen
