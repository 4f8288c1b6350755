#include "passes/merge_kernels.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <string>
#include <unordered_map>

#include "ir/printer.h"
#include "ir/traversal.h"
#include "ir/verifier.h"
#include "support/error.h"

namespace kiln {
namespace {

/// OpenCL promises 1,024 bytes of arguments, and a parameter takes up to 16.
constexpr size_t most_parameters = 60;
constexpr int64_t parameter_alignment = 64;

/// Element i of a buffer becomes element `offset + i` of `buffer`.
struct Move {
  Tensor buffer;
  Expr offset;
};

/// A ramp stays one, so that a dense access is still seen as such.
Expr shifted(const Expr& index, const Expr& offset) {
  if (index.op() == Op::ramp) return ramp(index.operand(0) + offset, index.operand(1), index.type().lanes);
  return index + offset;
}

Stmt move_buffers(const Stmt& body, const std::unordered_map<Tensor, Move>& moves) {
  const Stmt storing = rewrite(body, [&](const Stmt& stmt) {
    if (const auto* prefetch = stmt.as<Prefetch>(); prefetch != nullptr && moves.contains(prefetch->tensor)) {
      const auto& [buffer, offset] = moves.at(prefetch->tensor);
      return make(Prefetch{buffer, {shifted(prefetch->index[0], offset)}, prefetch->level});
    }
    const auto* store = stmt.as<Store>();
    if (store == nullptr || !moves.contains(store->tensor)) return stmt;
    const auto& [buffer, offset] = moves.at(store->tensor);
    return make(Store{buffer, {shifted(store->index[0], offset)}, store->value, store->predicate});
  });
  return rewrite_expressions(storing, [&](const Expr& part) {
    if (part.op() != Op::load || !moves.contains(part.tensor())) return part;
    const auto& [buffer, offset] = moves.at(part.tensor());
    return load(buffer, {shifted(part.operand(1), offset)}, predicate_of(part));
  });
}

/// `body`, run once with `variable` as `value` if that is below `end`.
Stmt let(const Expr& variable, const Expr& value, const Expr& end, Stmt body) {
  if (variable.range().is_point()) return make(If{value < end, substitute(body, {{variable, variable.range().min}})});
  return make(For{.variable = variable, .begin = value, .end = min(value + 1, end), .body = std::move(body)});
}

Stmt let(const Expr& variable, const Expr& value, Stmt body) {
  return let(variable, value, value + 1, std::move(body));
}

/// Makes each buffer that is only read start at the first element that can be, so that reading one column of a matrix
/// is the same kernel as reading another. Sizes are dropped for the same reason.
Launch normalised(const Launch& original) {
  std::unordered_map<Tensor, int64_t> firsts;
  for (const Tensor& buffer : tensors_written_by(original.kernel.body)) firsts[buffer] = 0;
  for (const Expr& read : loads_in(all_expressions(original.kernel.body))) {
    const int64_t first = std::max<int64_t>(read.operand(1).range().min, 0);
    int64_t& least = firsts.try_emplace(read.tensor(), first).first->second;
    least = std::min(least, first);
  }
  Launch launch = original;
  std::unordered_map<Tensor, Move> moves;
  for (size_t i = 0; i < launch.addresses.size(); ++i) {
    Tensor& parameter = launch.kernel.parameters[i];
    const int64_t first = firsts[parameter];
    launch.addresses[i].offset += first * parameter.type().bytes();
    parameter = moves.emplace(parameter, Move{buffer_for(parameter, "buffer", 1), -first}).first->second.buffer;
  }
  launch.kernel.body = move_buffers(launch.kernel.body, moves);
  return launch;
}

/// One kernel, and each of its launches.
struct Family {
  Kernel kernel;
  std::vector<size_t> members;
  std::vector<std::vector<Launch::Address>> addresses;
};

std::vector<Family> families_of(const std::vector<Launch>& launches) {
  std::vector<Family> families;
  std::unordered_map<std::string, size_t> positions;
  for (size_t member = 0; member < launches.size(); ++member) {
    Launch launch = normalised(launches[member]);
    std::string key = to_string(launch.kernel);
    for (const Launch::Address& address : launch.addresses) key += fmt::format(" {}", address.memory);
    const auto [entry, is_new] = positions.try_emplace(std::move(key), families.size());
    if (is_new) families.push_back({launch.kernel});
    families[entry->second].members.push_back(member);
    families[entry->second].addresses.push_back(std::move(launch.addresses));
  }
  return families;
}

/// All the parameters of one kind in one memory, which become one.
struct Window {
  size_t memory = 0;
  Tensor buffer;
  bool is_written = false;
  int64_t begin = 0;  ///< In bytes.
  int64_t end = 0;

  [[nodiscard]] bool is_like(const Window& other) const {
    return memory == other.memory && is_written == other.is_written && buffer.type() == other.buffer.type() &&
           buffer.range() == other.buffer.range();
  }
};

Window window_of(const Launch& launch, size_t parameter) {
  const Tensor& buffer = launch.kernel.parameters[parameter];
  const auto [memory, offset] = launch.addresses[parameter];
  return {memory, buffer, writes(launch.kernel.body, buffer), offset - offset % parameter_alignment,
          offset + buffer.element_capacity() * buffer.type().bytes()};
}

class Merger {
 public:
  explicit Merger(const std::vector<Launch>& launches) : launches_(&launches) {}

  /// Refuses a family that would take it past the limit on parameters.
  bool add(const Family& family) {
    std::vector<Window> windows = windows_;
    for (const size_t member : family.members) {
      for (size_t i = 0; i < family.kernel.parameters.size(); ++i) {
        const Window own = window_of((*launches_)[member], i);
        auto like = std::ranges::find_if(windows, [&](const Window& window) { return window.is_like(own); });
        if (like == windows.end()) like = windows.insert(like, own);
        like->begin = std::min(like->begin, own.begin);
        like->end = std::max(like->end, own.end);
      }
    }
    if (!families_.empty() && windows.size() > most_parameters) return false;
    windows_ = std::move(windows);
    families_.push_back(family);
    return true;
  }

  MergedLaunch finish() && {
    for (const Family& family : families_) std::ranges::copy(family.members, std::back_inserter(merged_.members));
    if (merged_.members.size() == 1) return {merged_.members, (*launches_)[merged_.members[0]]};

    declare_kernel();
    Kernel& kernel = merged_.launch.kernel;
    Block branches;
    int64_t first = 0;
    for (const Family& family : families_) {
      const int64_t tasks = std::ssize(family.members) * family.kernel.tasks;
      const Expr task = kernel.task - first;
      branches.statements.push_back(make(If{0 <= task && task < tasks, body_of(family, clamp(task, 0, tasks - 1))}));
      first += tasks;
    }
    kernel.body = make(std::move(branches));
    if (!merged_.table.empty()) kernel.parameters.push_back(table_);
    verify(kernel, Level::finished);
    return std::move(merged_);
  }

 private:
  void declare_kernel() {
    Kernel& kernel = merged_.launch.kernel;
    kernel = {.name = "kernel", .tasks = 0, .may_flush_denormals = true};
    int64_t entries = 0;
    for (const Family& family : families_) {
      kernel.tasks += std::ssize(family.members) * family.kernel.tasks;
      kernel.threads = std::max(kernel.threads, family.kernel.threads);
      kernel.may_flush_denormals &= family.kernel.may_flush_denormals;
      if (family.members.size() > 1) entries += std::ssize(family.members) * std::ssize(family.kernel.parameters);
    }
    kernel.task = axis("task", kernel.tasks);
    kernel.thread = axis("thread", kernel.threads);
    int64_t largest = 0;
    for (Window& window : windows_) {
      const int64_t elements = (window.end - window.begin) / window.buffer.type().bytes();
      window.buffer = buffer_for(window.buffer, window.is_written ? "outputs" : "inputs", elements);
      kernel.parameters.push_back(window.buffer);
      merged_.launch.addresses.push_back({window.memory, window.begin});
      largest = std::max(largest, elements);
    }
    table_ = placeholder("places", int64, {entries}, {0, largest});
  }

  Stmt body_of(const Family& family, const Expr& task) {
    const Kernel& own = family.kernel;
    const Kernel& kernel = merged_.launch.kernel;
    std::unordered_map<Tensor, Move> moves;
    std::vector<std::pair<Expr, Expr>> places;
    for (size_t i = 0; i < own.parameters.size(); ++i) {
      const Window like = window_of((*launches_)[family.members[0]], i);
      const Window& window = *std::ranges::find_if(windows_, [&](const Window& each) { return each.is_like(like); });
      const auto offsets = transformed(family.addresses, [&](const auto& addresses) {
        return (addresses[i].offset - window.begin) / window.buffer.type().bytes();
      });
      moves.emplace(own.parameters[i], Move{window.buffer, look_up(offsets, task / own.tasks, places)});
    }
    Stmt body = move_buffers(own.body, moves);
    for (const auto& [place, entry] : places) body = let(place, entry, body);
    body = own.threads == kernel.threads ? substitute(body, {{own.thread, kernel.thread}})
                                         : let(own.thread, kernel.thread, own.threads, body);
    return let(own.task, task % own.tasks, body);
  }

  /// `offsets[member]`, in a form that shows its alignment. Adds a variable and its value to `places` if it needs one.
  Expr look_up(const std::vector<int64_t>& offsets, const Expr& member, std::vector<std::pair<Expr, Expr>>& places) {
    const auto [least, most] = std::ranges::minmax(offsets);
    int64_t unit = 0;
    for (const int64_t offset : offsets) unit = std::gcd(unit, offset - least);
    if (offsets.size() == 1) return least;
    const Expr entry = table_[{member + std::ssize(merged_.table)}];
    for (const int64_t offset : offsets) merged_.table.push_back(unit == 0 ? 0 : (offset - least) / unit);
    if (unit == 0) return least;
    const int64_t last = (most - least) / unit;
    return places.emplace_back(variable("place", {0, last}), min(entry, last)).first * unit + least;
  }

  const std::vector<Launch>* launches_;
  std::vector<Family> families_;
  std::vector<Window> windows_;
  Tensor table_;
  MergedLaunch merged_;
};

}  // namespace

std::vector<MergedLaunch> merge_kernels(const std::vector<Launch>& launches, bool mixes_kinds) {
  std::vector<Merger> mergers;
  std::optional<size_t> open;  // The one that takes kernels with no barrier.
  for (const Family& family : families_of(launches)) {
    ensure(family.kernel.sub_group == 1, "a kernel with sub-groups cannot be merged");
    const bool is_plain = mixes_kinds && !has_barrier(family.kernel.body);
    if (is_plain && open && mergers[*open].add(family)) continue;
    if (is_plain) open = mergers.size();
    mergers.emplace_back(launches).add(family);
  }
  return transformed(mergers, [](Merger& merger) { return std::move(merger).finish(); });
}

}  // namespace kiln
