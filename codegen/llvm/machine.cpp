#include "codegen/llvm/machine.h"

#include <fmt/format.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "codegen/llvm/versions.h"
#include "support/error.h"

namespace kiln::codegen {
namespace {

struct Architecture {
  abi::Architecture name;
  const char* triple;
  const char* base_cpu;  ///< Has only what every core has, so that `Target::features` alone adds instructions.
};

constexpr std::array architectures = {
    Architecture{abi::Architecture::x86_64, "x86_64-unknown-linux-gnu", "x86-64"},
    Architecture{abi::Architecture::aarch64, "aarch64-unknown-linux-gnu", "generic"},
};

void initialise_llvm() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
}

const Architecture& architecture_of(const Target& target) {
  const auto* found = std::ranges::find(architectures, target.architecture, &Architecture::name);
  ensure(found != architectures.end(), "no CPU back end for " + target.name);
  return *found;
}

/// LLVM gives the A76 and its successors the A57's timings, with half their multiply-adds. The Neoverse N1 is the A76's
/// design. Its model of the A53 has one vector instruction at a time, and the A55's is closer.
std::string timing_model_of(const Target& target) {
  const std::string& core = target.tune_cpu;
  if (core == "cortex-a76" || core == "cortex-a77" || core == "cortex-a78") return "neoverse-n1";
  return core == "cortex-a53" ? "cortex-a55" : core;
}

std::string feature_list(const Target& target) {
  std::string list;
  for (const std::string& feature : names_of(target.features)) list += (list.empty() ? "+" : ",+") + feature;
  return list;
}

}  // namespace

std::unique_ptr<llvm::TargetMachine> make_machine(const Target& target) {
  static std::once_flag initialised;
  std::call_once(initialised, initialise_llvm);

  const Architecture& architecture = architecture_of(target);
  const auto triple = triple_argument(llvm::Triple(architecture.triple));
  std::string error;
  const llvm::Target* back_end = llvm::TargetRegistry::lookupTarget(triple, error);
  ensure(back_end != nullptr, error);
  llvm::TargetOptions options;
  options.MCOptions.AsmVerbose = true;  // Marks loops and spills in the listing.
  return std::unique_ptr<llvm::TargetMachine>(
      back_end->createTargetMachine(triple, architecture.base_cpu, feature_list(target), options, llvm::Reloc::PIC_));
}

llvm::Function& declare_function(llvm::Module& module, const std::string& name, llvm::ArrayRef<llvm::Type*> parameters,
                                 llvm::GlobalValue::LinkageTypes linkage, const Target& target) {
  if (module.getNamedValue(name)) fail_internally(fmt::format("two kernels are named '{}'", name));
  auto* type = llvm::FunctionType::get(llvm::Type::getVoidTy(module.getContext()), parameters, /*isVarArg=*/false);
  llvm::Function& function = *llvm::Function::Create(type, linkage, name, module);
  function.setDoesNotThrow();
  function.addFnAttr("target-cpu", architecture_of(target).base_cpu);
  // A pair of vectors blocks an in-order core's one load unit for longer than two single loads do.
  function.addFnAttr("target-features", feature_list(target) + (target.is_in_order ? ",+disable-ldp" : ""));
  function.addFnAttr("tune-cpu", timing_model_of(target));
  // Left to the tuning of an Intel core, LLVM would split each 512-bit vector in two.
  const std::string vector_bits = std::to_string(target.vector_bytes * 8);
  function.addFnAttr("prefer-vector-width", vector_bits);
  function.addFnAttr("min-legal-vector-width", vector_bits);
  return function;
}

bool has_masked_moves(const Target& target) { return target.has(Feature::v4); }

}  // namespace kiln::codegen
