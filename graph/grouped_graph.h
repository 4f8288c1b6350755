// A model between grouping and planning, which is where a tuner's decisions apply.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "graph/graph.h"
#include "graph/passes/fuse.h"
#include "graph/storage.h"
#include "runtime/frame_format.h"

namespace kiln {

struct GroupedGraph {
  Graph graph;
  Storage storage;
  std::vector<Group> groups;
  std::shared_ptr<const GroupedGraph> unplaced;  ///< With a GPU: before groups had devices, and copies between them.
  bool is_reference = false;  ///< Then its steps keep their order, so that it shares no such fault with what it checks.
};

/// What joins a model's basic blocks. It is empty for a model with no If or Loop, which is one block.
struct ControlFlow {
  Graph whole;
  /// For the block before each control, and the last: the values that its outputs stand for in later ones. Nothing if
  /// it has no nodes, and so is left out.
  std::vector<std::optional<std::vector<Tensor>>> results;
};

struct GroupedModel {
  std::vector<GroupedGraph> blocks;  ///< At least one.
  ControlFlow control;
  std::optional<abi::Frame> frame;
};

}  // namespace kiln
