#include "graph/fused_model.h"

#include <utility>

#include "graph/control/link_pieces.h"

namespace kiln {

FusedModel fuse_model(Graph graph, const Target& target, const GraphObserver& observer, const OperatorSet& cpu_ops) {
  SplitGraph split = split_for_linking(std::move(graph));
  FusedModel model{.link = std::move(split.link)};
  for (Graph& piece : split.pieces) model.pieces.push_back(fuse_graph(std::move(piece), target, observer, cpu_ops));
  return model;
}

Program finish_model(FusedModel model, const Target& target, const GraphObserver& observer) {
  std::vector<Program> programs;
  programs.reserve(model.pieces.size());
  for (FusedGraph& piece : model.pieces) programs.push_back(finish_program(std::move(piece), target, observer));
  return model.link(std::move(programs));
}

}  // namespace kiln
