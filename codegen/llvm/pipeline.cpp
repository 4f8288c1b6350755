#include "codegen/llvm/pipeline.h"

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/CodeGen/MachineModuleInfo.h>
#include <llvm/CodeGen/Passes.h>
#include <llvm/CodeGen/TargetPassConfig.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar/DCE.h>

#include "codegen/llvm/in_order.h"
#include "codegen/llvm/lane_operands.h"
#include "codegen/llvm/versions.h"
#include "support/error.h"

namespace kiln::codegen {
namespace {

/// Puts tiles in registers, shares address arithmetic and hoists it. No pass here invents a call to memset or memcpy,
/// or reorders floating-point arithmetic.
constexpr const char* standard_passes = "sroa,early-cse<memssa>,simplifycfg,loop-mssa(licm),early-cse,adce";

/// The register allocator seldom finds a way to use the very last ones.
constexpr int64_t spare_registers = 2;

bool is_vector(const llvm::Value& value) { return value.getType()->isVectorTy(); }

/// Keeps each vector load of a loop over a register tile where it is, by making it volatile.
///
/// Instruction selection would issue loads from neighbouring addresses together. In an unrolled reduction, that fetches
/// the next step's weights while every register is still taken, and so spills accumulators.
void pin_loads(const llvm::Loop& loop) {
  if (llvm::none_of(loop.getHeader()->phis(), is_vector)) return;
  for (llvm::BasicBlock* block : loop.blocks()) {
    for (llvm::Instruction& instruction : *block) {
      auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction);
      if (load && is_vector(*load)) load->setVolatile(true);
    }
  }
}

/// Sets up the constant masks of a tile's loads before its loop, since the back end's own hoisting is off.
void hoist_masks(const llvm::Loop& loop) {
  llvm::BasicBlock* before = loop.getLoopPredecessor();
  if (before == nullptr || llvm::none_of(loop.getHeader()->phis(), is_vector)) return;
  llvm::DenseMap<llvm::Value*, llvm::Value*> hoisted;
  for (llvm::BasicBlock* block : loop.blocks()) {
    for (llvm::Instruction& instruction : *block) {
      auto* load = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
      if (load == nullptr || load->getIntrinsicID() != llvm::Intrinsic::masked_load) continue;
      llvm::Value* mask = load->getArgOperand(mask_operand);
      if (!llvm::isa<llvm::Constant>(mask)) continue;
      if (!hoisted.contains(mask))
        hoisted[mask] = llvm::IRBuilder<>(before->getTerminator()).CreateFreeze(mask, "mask");
      load->setArgOperand(mask_operand, hoisted[mask]);
    }
  }
}

bool is_displacement(const llvm::User* user) {
  const auto* address = llvm::dyn_cast<llvm::GetElementPtrInst>(user);
  return address && address->hasAllConstantIndices();
}

/// Puts each pointer that a loop uses with many displacements behind a `freeze`, which costs no instruction.
///
/// Strength reduction then sees one address to step through. It would otherwise weigh each access against all the
/// others, which takes nearly half of the time to compile an unrolled kernel. The frozen pointer is the
/// lowest of them, because Arm has hardly any room for a negative displacement.
void hide_displacements(const llvm::Loop& loop) {
  constexpr int many = 4;
  for (llvm::BasicBlock* block : loop.blocks()) {
    for (llvm::Instruction& pointer : llvm::make_early_inc_range(*block)) {
      if (!llvm::isa<llvm::GetElementPtrInst>(pointer) || llvm::count_if(pointer.users(), is_displacement) < many)
        continue;
      const llvm::DataLayout& layout = block->getModule()->getDataLayout();
      std::vector<std::pair<llvm::Instruction*, int64_t>> displaced;
      for (llvm::User* user : pointer.users()) {
        llvm::APInt bytes(64, 0);
        if (is_displacement(user) && llvm::cast<llvm::GetElementPtrInst>(user)->accumulateConstantOffset(layout, bytes))
          displaced.emplace_back(llvm::cast<llvm::Instruction>(user), bytes.getSExtValue());
      }
      const int64_t least = std::min<int64_t>(std::ranges::min(displaced | std::views::values), 0);
      llvm::IRBuilder<> builder(pointer.getNextNode());
      const auto moved = [&](llvm::Value* from, int64_t bytes) {
        return bytes == 0 ? from : builder.CreatePtrAdd(from, builder.getInt64(bytes));
      };
      llvm::Value* start = moved(&pointer, least);
      llvm::Value* frozen = builder.CreateFreeze(start);
      for (const auto& [address, bytes] : displaced) address->replaceAllUsesWith(moved(frozen, bytes - least));
      pointer.replaceUsesWithIf(moved(frozen, -least), [&](const llvm::Use& use) {
        return use.getUser() != start && use.getUser() != frozen;
      });
    }
  }
}

/// Puts the displacements that no Arm instruction can hold into registers before the loop, where each would take up to
/// three instructions in every iteration.
void hoist_far_displacements(const llvm::Loop& loop) {
  constexpr size_t most_registers = 16;
  llvm::BasicBlock* before = loop.getLoopPredecessor();
  if (before == nullptr) return;
  llvm::DenseMap<int64_t, llvm::Value*> hoisted;
  for (llvm::BasicBlock* block : loop.blocks()) {
    const llvm::DataLayout& layout = block->getModule()->getDataLayout();
    for (llvm::Instruction& access : *block) {
      llvm::Value* address = llvm::getLoadStorePointerOperand(&access);
      if (address == nullptr) continue;
      llvm::APInt offset(64, 0);
      llvm::Value* base = address->stripAndAccumulateConstantOffsets(layout, offset, /*AllowNonInbounds=*/true);
      const int64_t bytes = offset.getSExtValue();
      const auto size = static_cast<int64_t>(layout.getTypeStoreSize(llvm::getLoadStoreType(&access)));
      const bool is_near = (-256 <= bytes && bytes < 256) || (bytes > 0 && bytes % size == 0 && bytes / size < 4096);
      if (is_near || size > 16 || !llvm::isa<llvm::FreezeInst>(base) ||
          (!hoisted.contains(bytes) && hoisted.size() == most_registers))
        continue;
      llvm::IRBuilder<> builder(&access);
      if (!hoisted.contains(bytes))
        hoisted[bytes] = llvm::IRBuilder<>(before->getTerminator()).CreateFreeze(builder.getInt64(bytes), "far");
      access.replaceUsesOfWith(address, builder.CreatePtrAdd(base, hoisted[bytes]));
    }
  }
}

}  // namespace

void optimise(llvm::Module& module, llvm::TargetMachine& machine, const Target& target) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(call_graphs);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, call_graphs, modules);

  const bool is_arm = target.has(Feature::armv8);
  llvm::FunctionPassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, standard_passes));
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    passes.run(function, functions);
    if (is_arm) {
      multiply_by_lanes(function, target);
      llvm::DCEPass().run(function, functions);
    }
    auto innermost = functions.getResult<llvm::LoopAnalysis>(function).getLoopsInPreorder();
    llvm::erase_if(innermost, [](const llvm::Loop* loop) { return !loop->isInnermost(); });
    if (target.is_in_order) {
      for (const llvm::Loop* loop : innermost) split_vector_loads(*loop);
      for (llvm::BasicBlock& block : function) schedule_in_order(block, target.vector_registers - spare_registers);
    }
    for (const llvm::Loop* loop : innermost) {
      if (!is_arm) pin_loads(*loop);
      hoist_masks(*loop);
      hide_displacements(*loop);
      if (is_arm) hoist_far_displacements(*loop);
    }
  }
}

// This is `addPassesToEmitFile` spelt out, which is the one way to leave out a pass without a process-wide option.
std::string generate_file(llvm::Module& module, llvm::TargetMachine& machine, const Target& target,
                          llvm::CodeGenFileType type) {
  llvm::SmallString<0> contents;
  llvm::raw_svector_ostream stream(contents);
  llvm::legacy::PassManager passes;  // Owns what is added to it.
  auto& back_end = static_cast<BackEnd&>(machine);
  llvm::TargetPassConfig* config = back_end.createPassConfig(passes);
  auto* machine_module = new llvm::MachineModuleInfoWrapperPass(&back_end);
  passes.add(config);
  passes.add(machine_module);

  config->setDisableVerify(true);
  // The scheduler hoists loads until a full tile spills, to hide latencies that an out-of-order core hides anyway.
  config->disablePass(&llvm::MachineSchedulerID);
  // The later scheduler takes an in-order core to issue two vector operations at once, and so undoes
  // `schedule_in_order`.
  if (target.is_in_order) config->disablePass(&llvm::PostRASchedulerID);
  // An epilogue's constants would take a tile's registers, if they were hoisted out of the loop over tiles. On Arm,
  // making them anew takes the vector units, which costs more.
  if (!target.has(Feature::armv8)) config->disablePass(&llvm::EarlyMachineLICMID);
  // The products of an integer sum would spill too, if its additions were regrouped.
  if (machine.getTargetTriple().isX86()) config->disablePass(&llvm::MachineCombinerID);
  ensure(!config->addISelPasses(), "LLVM cannot select instructions for this target");
  config->addMachinePasses();
  config->setInitialized();
  ensure(!back_end.addAsmPrinter(passes, stream, nullptr, type, machine_module->getMMI().getContext()),
         "LLVM cannot write files for this target");
  passes.add(llvm::createFreeMachineFunctionPass());

  passes.run(module);
  return std::string(contents);
}

}  // namespace kiln::codegen
