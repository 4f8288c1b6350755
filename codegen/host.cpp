#include "codegen/host.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include "codegen/llvm/machine.h"

namespace kiln {

std::string host_cpu_name() { return llvm::sys::getHostCPUName().str(); }

bool has_known_core(const Target& target) {
  return codegen::make_machine(target)->getMCSubtargetInfo()->isCPUStringValid(target.tune_cpu);
}

}  // namespace kiln
