#pragma once

#include <cstddef>
#include <vector>

namespace kiln {

/// Divides vertices between two sides at the least cost, by Edmonds and Karp's method.
class MinimumCut {
 public:
  static constexpr size_t source = 0;
  static constexpr size_t sink = 1;

  size_t add_vertex();
  /// The cost is paid if `from` ends up on the source's side and `to` on the sink's.
  void add_edge(size_t from, size_t to, double cost);
  /// The cost is paid once, unless all the vertices end up on one side.
  void tie(const std::vector<size_t>& vertices, double cost);

  /// For each vertex, whether it is on the source's side, which is kept as small as it can be.
  std::vector<bool> solve() &&;

 private:
  struct Edge {
    size_t to;
    double room;
  };

  std::vector<Edge> edges_;  ///< Each is followed by its reverse.
  std::vector<std::vector<size_t>> edges_from_{2};
};

}  // namespace kiln
