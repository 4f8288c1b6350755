// The graph tuner's freedom in where kernels end: which layers are chained, and whether a costly epilogue is fused.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "graph/grouped_graph.h"

namespace kiln {

/// The implementation in a section's `Choice`.
constexpr const char* section_implementation = "groups";
constexpr const char* epilogues_knob = "epilogues";

/// A few neighbouring groups, with a knob for each value among them that may or may not reach memory.
///
///   [expand, silu] [depthwise, silu]  with chain.1=1                =>    [expand, silu, depthwise, silu]
///                                     with chain.1=0, epilogues=0   =>    [expand] [silu] [depthwise] [silu]
struct Section {
  /// A node whose value stays inside a kernel if its knob is 1.
  struct Boundary {
    size_t node = 0;
    std::string knob;
    bool is_inside = false;  ///< By default.
  };

  /// As for a layer: sections with equal keys have the same choices.
  std::string key;
  std::string description;
  std::vector<size_t> groups;  ///< Their positions, in order.
  std::vector<Boundary> boundaries;

  [[nodiscard]] std::vector<Knob> knobs() const;
};

/// No two share a group.
std::vector<Section> find_sections(const GroupedGraph& grouped, const Target& target);

/// What takes the place of the section's groups, in order. A knob that is not given has its default.
OrRefusal<std::vector<Group>> groups_with(const KnobValues& knobs, const Section& section, const GroupedGraph& grouped,
                                          const Target& target);

/// Regroups the sections that have a feasible choice, and returns their keys.
std::vector<std::string> regroup_sections(GroupedGraph& grouped, const std::map<std::string, Choice>& choices,
                                          const Target& target);

}  // namespace kiln
