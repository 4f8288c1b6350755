// A model as a list of stages. Its values are placeholders, so a node can be rewritten without touching its users.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/interpreter.h"
#include "ir/traversal.h"
#include "ops/primitive.h"

namespace kiln {

/// Why something runs on the CPU although the target has a GPU.
enum class Fallback : uint8_t {
  none,
  named_by_user,
  unbounded,
  too_many_operands,
  float16_tensor,
  float64_arithmetic,
  light_block,
  costly_copies,
  faster_on_cpu
};

/// For example "named in --cpu-ops".
std::string describe(Fallback fallback);

/// An ONNX node, for messages and reports.
struct Origin {
  std::string name;
  std::string op_type;
  Fallback fallback = Fallback::none;

  bool operator==(const Origin&) const = default;
};

/// For example "node '/gather' (Gather)".
std::string describe(const Origin& origin);

enum class Device : uint8_t { cpu, gpu };

constexpr Device other_than(Device device) { return device == Device::gpu ? Device::cpu : Device::gpu; }

struct Node {
  Tensor value;                        ///< The placeholder by which later nodes read the result.
  Tensor definition;                   ///< One stage or routine, which reads only the graph's values.
  std::optional<Primitive> primitive;  ///< Set if `definition` is that of a primitive.
  std::vector<Origin> origins;
  Index starts;  ///< Of a join: where each operand starts along the axis.
};

Node make_node(const Tensor& definition, std::vector<Origin> origins);
Node copy_node(const Tensor& source, std::vector<Origin> origins);
/// Whether a stage only repeats one tensor, element for element.
bool is_copy(const Tensor& definition);
/// Whether a node is one load, at an index that does not depend on data.
bool is_view(const Node& node);
bool is_join(const Node& node);
/// Whether a value's capacity is too loose to plan for. Its memory is then sized at run time, on the CPU.
bool is_reserved(const Tensor& value);
/// Whether a node writes or reads a reserved value.
bool uses_reserved(const Node& node);
/// The arithmetic of a plain definition, with padding counted as if it were multiplied, as is usual.
int64_t count_flops(const Tensor& definition);

std::vector<Tensor> inputs_of(const Node& node);
void replace_inputs(Node& node, const TensorMap& replacements);
void add_origins(std::vector<Origin>& origins, const std::vector<Origin>& more);
/// The first reason to stay on the CPU.
Fallback fallback_of(const std::vector<Origin>& origins);
/// Whether one of the nodes must stay on the CPU and the other need not, so that no pass may merge them.
bool may_be_on_different_devices(const Node& producer, const Node& user);

struct Port {
  std::string name;
  Tensor value;
  std::optional<size_t> updated_input;  ///< Of an output that may replace an input, in the caller's memory.
};

/// Stops a run with `message` unless `holds`, a bool of rank 0, is true.
struct Check {
  Tensor holds;
  std::string message;
  Origin origin;
};

/// One statement of the program around a graph's nodes, which is what If and Loop become. It runs after the nodes and
/// checks before it. A *variable* is a placeholder that no node defines; only these statements write it.
struct Control {
  enum class Kind : uint8_t {
    assign,  ///< (variable, value, count): the variable takes the value's `count` elements.
    append,  ///< (variable, value, cursor, count): they go `cursor` bytes into it, and that variable advances.
    branch,  ///< (flag): what follows, up to the matching `end`, runs only if the flag is true.
    loop,    ///< (flag): what follows, up to the matching `end`, repeats while that variable is true.
    end,
  };

  Kind kind = Kind::end;
  std::vector<Tensor> operands;
  Origin origin;
  size_t nodes_before = 0;
  size_t checks_before = 0;
};

struct Graph {
  std::vector<Port> inputs;   ///< The caller's, and then the extents of their open dimensions.
  std::vector<Port> outputs;  ///< Each has a node of its own.
  std::vector<Node> nodes;    ///< Producers come before their users.
  std::vector<Check> checks;
  Arrays constants;
  /// For quantised weights that were folded to floats or int32: the stage that made them from constant bytes.
  TensorMap dequantized;
  bool has_half_layers = false;   ///< Whether the model declares the operands of a convolution or a product as float16.
  std::vector<Control> controls;  ///< Passes never see any, because `split_at_controls` comes first.
};

/// Evaluates a stage over the graph's constants, and adds the result to them.
Tensor fold_to_constant(Graph& graph, const Tensor& definition);

/// The values that must be written to a given place: outputs, checked conditions, extents, the operands of joins, and
/// those whose users may be on another device.
std::unordered_set<Tensor> pinned_values(const Graph& graph);

/// Drops the nodes and constants that no output or check needs.
void remove_dead_nodes(Graph& graph);

/// The positions in `graph.nodes` of each value's producer and of its users.
class Uses {
 public:
  explicit Uses(const Graph& graph);

  [[nodiscard]] std::optional<size_t> producer(const Tensor& value) const;
  [[nodiscard]] const std::vector<size_t>& users(const Tensor& value) const;
  /// Whether something other than a node reads it: the caller, or a check.
  [[nodiscard]] bool escapes(const Tensor& value) const;

 private:
  struct Entry {
    std::optional<size_t> producer;
    std::vector<size_t> users;
    bool escapes = false;
  };
  [[nodiscard]] const Entry& entry(const Tensor& value) const;

  std::unordered_map<Tensor, Entry> entries_;
};

std::string to_string(const Graph& graph);

}  // namespace kiln
