#include "graph/passes/minimum_cut.h"

#include <algorithm>
#include <limits>

namespace kiln {
namespace {

constexpr double unlimited = std::numeric_limits<double>::infinity();

}  // namespace

size_t MinimumCut::add_vertex() {
  edges_from_.emplace_back();
  return edges_from_.size() - 1;
}

void MinimumCut::add_edge(size_t from, size_t to, double cost) {
  edges_from_[from].push_back(edges_.size());
  edges_.push_back({to, cost});
  edges_from_[to].push_back(edges_.size());
  edges_.push_back({from, 0});
}

void MinimumCut::tie(const std::vector<size_t>& vertices, double cost) {
  const size_t entrance = add_vertex();
  const size_t exit = add_vertex();
  add_edge(entrance, exit, cost);
  for (const size_t vertex : vertices) {
    add_edge(vertex, entrance, unlimited);
    add_edge(exit, vertex, unlimited);
  }
}

std::vector<bool> MinimumCut::solve() && {
  while (true) {
    std::vector<bool> is_reached(edges_from_.size());
    std::vector<size_t> arrival(edges_from_.size());
    std::vector<size_t> queue = {source};
    is_reached[source] = true;
    for (size_t next = 0; next < queue.size() && !is_reached[sink]; ++next) {
      for (const size_t edge : edges_from_[queue[next]]) {
        const auto [to, room] = edges_[edge];
        if (room <= 0 || is_reached[to]) continue;
        is_reached[to] = true;
        arrival[to] = edge;
        queue.push_back(to);
      }
    }
    if (!is_reached[sink]) return is_reached;

    std::vector<size_t> path;
    for (size_t vertex = sink; vertex != source; vertex = edges_[path.back() ^ 1U].to) path.push_back(arrival[vertex]);
    double flow = unlimited;
    for (const size_t edge : path) flow = std::min(flow, edges_[edge].room);
    for (const size_t edge : path) {
      edges_[edge].room -= flow;
      edges_[edge ^ 1U].room += flow;
    }
  }
}

}  // namespace kiln
