#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/layout.h"

namespace kiln {

/// How to compute a primitive, in place of the default.
struct TunedSchedule {
  std::string implementation;
  std::map<std::string, int64_t> knobs;
};

/// The nodes of one kernel, as positions in the graph and in its order. Only the last one's value reaches memory.
/// A join is a group of its own, with no kernel.
struct Group {
  std::vector<size_t> nodes;
  Device device = Device::cpu;         ///< Where its result lies.
  std::string fallback;                ///< Why it computes on the CPU although the target has a GPU.
  std::string transfers;               ///< If it is a copy from the other device, what it brings, in words.
  std::optional<TunedSchedule> tuned;  ///< It must be feasible.
  bool is_reorder = false;             ///< A copy that `change_layouts` added, which is not to be dropped.

  [[nodiscard]] bool is_transfer() const { return !transfers.empty(); }
  [[nodiscard]] size_t root() const { return nodes.back(); }
};

std::vector<Origin> origins_of(const Graph& graph, const Group& group);
/// The values that a group reads from memory, in order of first use.
std::vector<Tensor> inputs_of(const Graph& graph, const Group& group);

/// Groups nodes by the form of their stages, not by their operators' names. A node joins its users' group if:
///
/// - they read it at their own index, as an epilogue does; a group takes at most one primitive or reduction; or
/// - it has no reduction behind it, and they read each of its elements at most once; or
/// - its user is a routine, and it costs almost nothing; or
/// - it is a view that a primitive can read through without dividing. Such a node may be in several groups.
///
/// Nothing that costs much is ever computed twice. The groups are in an order in which they can run.
std::vector<Group> fuse(const Graph& graph, const Layouts& layouts);

}  // namespace kiln
