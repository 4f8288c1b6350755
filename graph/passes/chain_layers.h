#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "graph/grouped_graph.h"
#include "ir/target/target.h"

namespace kiln {

/// Merges a group into the one convolution or pooling that reads it, where the value between them would crowd the
/// cache and a few of its lines are not. For CPU targets.
///
///   [expand, clip] [depthwise, clip] [project, add]    =>    [expand, clip, depthwise, clip, project, add]
void chain_layers(const Graph& graph, const Storage& storage, const Target& target, std::vector<Group>& groups);

/// The positions of the producers and consumers that a tuner might merge as well, those with most to gain first.
std::vector<std::pair<size_t, size_t>> possible_links(const GroupedGraph& grouped, const Target& target);

/// Whether a group of such layers has an implementation.
bool can_chain(const Graph& graph, const Storage& storage, const Group& chain, const Target& target);

}  // namespace kiln
