#include "codegen/llvm/in_order.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/Analysis/AliasAnalysis.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Instructions.h>

#include <algorithm>
#include <cstddef>
#include <list>
#include <vector>

#include "codegen/llvm/lane_operands.h"
#include "codegen/llvm/live_vectors.h"

namespace kiln::codegen {
namespace {

/// In a cycle, the core issues one vector operation, and beside it one access to memory or one move into a lane.
enum class Unit : uint8_t { none, arithmetic, transfer };

Unit unit_of(const llvm::Instruction& instruction) {
  if (is_register_alias(instruction)) return Unit::none;
  if (instruction.mayReadOrWriteMemory() || llvm::isa<llvm::InsertElementInst>(instruction)) return Unit::transfer;
  return neon_registers_of(instruction) > 0 ? Unit::arithmetic : Unit::none;
}

/// In cycles, on a Cortex-A55.
int64_t latency_of(const llvm::Instruction& instruction) {
  switch (unit_of(instruction)) {
    case Unit::arithmetic: return 4;
    case Unit::transfer: return llvm::isa<llvm::LoadInst>(instruction) ? 3 : 2;
    case Unit::none: break;
  }
  return 0;
}

/// Whether two accesses may change places.
bool are_independent(const llvm::Instruction& a, const llvm::Instruction& b) {
  const auto object_of = [](const llvm::Instruction& access) -> const llvm::Value* {
    const llvm::Value* address = llvm::getLoadStorePointerOperand(&access);
    const llvm::Value* object = address != nullptr ? llvm::getUnderlyingObject(address) : nullptr;
    return object != nullptr && llvm::isIdentifiedObject(object) ? object : nullptr;
  };
  if (!a.mayWriteToMemory() && !b.mayWriteToMemory()) return true;
  return object_of(a) != nullptr && object_of(b) != nullptr && object_of(a) != object_of(b);
}

/// A list scheduler, whose priority is the block's own order.
class InOrderScheduler {
 public:
  InOrderScheduler(llvm::BasicBlock& block, int64_t registers)
      : block_(block), registers_(registers), live_(block, [](const llvm::Instruction&) { return true; }) {
    for (llvm::Instruction& instruction :
         llvm::make_range(block.getFirstNonPHIIt(), block.getTerminator()->getIterator())) {
      ready_at_[&instruction] = not_issued;
      if (unit_of(instruction) != Unit::none) waiting_.push_back(&instruction);
    }
  }

  void run() {
    std::vector<llvm::Instruction*> all;
    for (llvm::Instruction& instruction : block_) all.push_back(&instruction);
    for (; !waiting_.empty(); ++cycle_) {
      issue_first_for(Unit::arithmetic);
      issue_first_for(Unit::transfer);
    }
    for (llvm::Instruction* instruction : all) issue(*instruction);
  }

 private:
  static constexpr int64_t not_issued = -1;

  /// When a value's result can be used. What takes no unit is issued along with its user.
  [[nodiscard]] bool is_ready(const llvm::Value& value) const {
    const auto found = ready_at_.find(&value);
    if (found == ready_at_.end()) return true;
    if (found->second != not_issued) return found->second <= cycle_;
    const auto& instruction = llvm::cast<llvm::Instruction>(value);
    return unit_of(instruction) == Unit::none && has_operands(instruction);
  }

  [[nodiscard]] bool has_operands(const llvm::Instruction& instruction) const {
    return llvm::all_of(instruction.operand_values(), [&](const llvm::Value* operand) { return is_ready(*operand); });
  }

  /// One that overwrites its only reader's operand, as a sum does, needs no register more.
  [[nodiscard]] int64_t registers_gained(const llvm::Instruction& instruction) const {
    int64_t gained = neon_registers_of(instruction);
    for (const llvm::Value* operand : instruction.operand_values()) {
      const auto* source = llvm::dyn_cast<llvm::Instruction>(operand);
      while (source != nullptr && is_register_alias(*source) && source->hasOneUse())
        source =
            llvm::dyn_cast<llvm::Instruction>(source->getOperand(llvm::isa<llvm::InsertElementInst>(source) ? 1 : 0));
      if (source != nullptr && source->getParent() == &block_ && source->hasOneUse())
        gained -= neon_registers_of(*source);
    }
    return std::max<int64_t>(gained, 0);
  }

  void issue_first_for(Unit unit) {
    // Arithmetic may come from the next activations of an epilogue. A load that early would only hold a register.
    const size_t window = unit == Unit::arithmetic ? 96 : 16;
    auto candidate = waiting_.begin();
    for (size_t seen = 0; seen < window && candidate != waiting_.end(); ++seen, ++candidate) {
      llvm::Instruction& instruction = **candidate;
      if (unit_of(instruction) != unit || !has_operands(instruction)) continue;
      const auto may_pass = [&](const llvm::Instruction* earlier) {
        return !earlier->mayReadOrWriteMemory() || are_independent(*earlier, instruction);
      };
      if (instruction.mayReadOrWriteMemory() && !std::all_of(waiting_.begin(), candidate, may_pass)) continue;
      const size_t from = live_.position_of(instruction);
      const size_t to = live_.position_of(*waiting_.front());
      const int64_t gained = registers_gained(instruction);
      if (gained > 0 && from > to && live_.most(std::max<size_t>(to, 1) - 1, from) + gained > registers_) continue;
      live_.add(to, from, gained);
      waiting_.erase(candidate);
      issue(instruction);
      return;
    }
  }

  void issue(llvm::Instruction& instruction) {
    const auto found = ready_at_.find(&instruction);
    if (found == ready_at_.end() || found->second != not_issued) return;
    found->second = cycle_ + latency_of(instruction);
    for (llvm::Value* operand : instruction.operand_values()) {
      if (auto* source = llvm::dyn_cast<llvm::Instruction>(operand)) issue(*source);
    }
    instruction.moveBefore(block_, block_.getTerminator()->getIterator());
  }

  llvm::BasicBlock& block_;
  int64_t registers_;
  LiveVectors live_;  ///< By the block's first order.
  std::list<llvm::Instruction*> waiting_;
  llvm::DenseMap<const llvm::Value*, int64_t> ready_at_;
  int64_t cycle_ = 0;
};

}  // namespace

void split_vector_loads(const llvm::Loop& loop) {
  constexpr int64_t half_bytes = 8;
  llvm::BasicBlock& block = *loop.getHeader();
  std::vector<llvm::LoadInst*> whole;
  int64_t spare_slots = 0;
  for (llvm::Instruction& instruction : block) {
    if (llvm::isa<llvm::PHINode>(instruction)) continue;
    const Unit unit = unit_of(instruction);
    if (unit != Unit::none) spare_slots += unit == Unit::arithmetic ? 1 : -1;
    auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction);
    if (load != nullptr && load->getType()->isVectorTy() &&
        load->getType()->getPrimitiveSizeInBits() == 16 * half_bytes)
      whole.push_back(load);
  }
  if (loop.getNumBlocks() > 1 || spare_slots < std::ssize(whole)) return;
  for (llvm::LoadInst* load : whole) {
    llvm::IRBuilder<> builder(load);
    const llvm::Align alignment = llvm::commonAlignment(load->getAlign(), half_bytes);
    llvm::Value* upper_address = builder.CreatePtrAdd(load->getPointerOperand(), builder.getInt64(half_bytes));
    llvm::Value* upper =
        in_register(builder, builder.CreateAlignedLoad(builder.getInt64Ty(), upper_address, alignment));
    llvm::Value* lower =
        in_first_lane(builder, builder.CreateAlignedLoad(builder.getDoubleTy(), load->getPointerOperand(), alignment));
    llvm::Value* both = builder.CreateInsertElement(
        builder.CreateBitCast(lower, llvm::FixedVectorType::get(builder.getInt64Ty(), 2)), upper, 1);
    load->replaceAllUsesWith(builder.CreateBitCast(both, load->getType()));
    load->eraseFromParent();
  }
}

void schedule_in_order(llvm::BasicBlock& block, int64_t registers) { InOrderScheduler(block, registers).run(); }

}  // namespace kiln::codegen
