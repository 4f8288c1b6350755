#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/builder.h"
#include "graph/onnx/model.h"

namespace kiln {

/// Lists them all, so that the user learns in one attempt how far the model is from compiling.
void refuse_unsupported_operators(const std::vector<const ModelNode*>& nodes);

/// Defines the nodes of one ONNX graph, which may be nested in a node of another, in a builder.
class Walk {
 public:
  /// What stays the same for a graph and the branches that are defined in its place.
  struct Context {
    GraphBuilder* builder = nullptr;
    int64_t opset = 0;
    /// Called when an operator needs `value` at compile time. Throws if the model's inputs are behind it.
    std::function<void(const std::string& what, const Tensor& value)> fix_inputs_behind;
  };
  /// The value of a name that the graph does not define itself: one of its inputs, or a name from further out.
  using Outside = std::function<Tensor(const std::string& name)>;

  /// The nodes' requirements count only in the runs where the scalar `guard` is true.
  Walk(Context context, const ModelGraph& graph, Outside outside, Expr guard = truth(true));

  /// The values of the graph's outputs. An `InputError` names the node at fault.
  std::vector<Tensor> run();

  /// What a name stands for so far.
  Tensor value(const std::string& name);
  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] const Expr& guard() const { return guard_; }

 private:
  std::vector<Tensor> define_operator(const ModelNode& node);

  Context context_;
  const ModelGraph& graph_;
  Outside outside_;
  Expr guard_;
  std::unordered_map<std::string, Tensor> values_;
};

}  // namespace kiln
