#include "graph/passes/insert_transfers.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace kiln {
namespace {

/// Lists the nodes afresh, group by group.
class TransferInserter {
 public:
  TransferInserter(Graph& graph, Layouts& layouts) : graph_(graph), layouts_(layouts) {}

  std::vector<Group> run(const std::vector<Group>& groups) && {
    std::unordered_set<Tensor> read_on_gpu;
    std::unordered_set<Tensor> read_on_cpu;
    for (const Group& group : groups) {
      for (const Tensor& input : inputs_of(graph_, group))
        (group.device == Device::gpu ? read_on_gpu : read_on_cpu).insert(input);
    }
    for (const Port& input : graph_.inputs) {
      sources_[input.value] = {Device::cpu, fmt::format("the input '{}'", input.name)};
      if (read_on_gpu.contains(input.value)) fetch(input.value, Device::gpu);
    }
    for (const Group& group : groups) {
      add_group(group);
      if (const Tensor result = nodes_.back().value; group.device == Device::gpu && read_on_cpu.contains(result))
        awaited_.push_back(result);
    }
    for (Port& output : graph_.outputs) {
      sources_.at(output.value).description = fmt::format("the output '{}'", output.name);
      output.value = fetch(output.value, Device::cpu);
    }
    graph_.nodes = std::move(nodes_);
    return std::move(groups_);
  }

 private:
  struct Source {
    Device device = Device::cpu;
    std::string description;
  };

  void add_group(const Group& original) {
    if (original.device == Device::cpu) download_awaited(inputs_of(graph_, original));
    TensorMap replacements;
    for (const Tensor& input : inputs_of(graph_, original)) {
      if (const Tensor local = fetch(input, original.device); local != input) replacements.emplace(input, local);
    }
    Group group = original;
    for (size_t& position : group.nodes) {
      Node node = graph_.nodes[position];
      replace_inputs(node, replacements);
      if (position != original.root() && !listed_.insert(node.value).second) {
        // A view that several groups share may now read a different value in each.
        const Tensor shared = std::exchange(node.value, make_node(node.definition, {}).value);
        layouts_.set(node.value, layouts_.of(shared));
        replacements.emplace(shared, node.value);
      }
      position = nodes_.size();
      nodes_.push_back(std::move(node));
    }
    groups_.push_back(std::move(group));

    const Tensor result = nodes_.back().value;
    const std::vector<Origin> origins = origins_of(graph_, original);
    sources_[result] = {
        original.device,
        origins.empty() ? "" : fmt::format("the result of {} '{}'", origins.back().op_type, origins.back().name)};
  }

  /// If the CPU must wait for the GPU, it takes all that it is going to need, so that it waits only once.
  void download_awaited(const std::vector<Tensor>& needed) {
    const auto is_needed = [&](const Tensor& value) {
      return !value.is_extent() && std::ranges::count(needed, value) > 0;
    };
    if (std::ranges::none_of(awaited_, is_needed)) return;
    for (const Tensor& value : std::exchange(awaited_, {})) fetch(value, Device::cpu);
  }

  /// The value by which `device` reads `value`.
  Tensor fetch(const Tensor& value, Device device) {
    const auto source = sources_.find(value);
    if (source == sources_.end() || source->second.device == device || value.is_extent()) return value;
    const auto [entry, is_new] = transferred_.try_emplace(value);
    if (is_new) {
      groups_.push_back({.nodes = {nodes_.size()},
                         .device = device,
                         .role = Group::Role::transfer,
                         .purpose = source->second.description});
      nodes_.push_back(copy_node(value, {}));
      entry->second = nodes_.back().value;
      layouts_.set(entry->second, layouts_.of(value));
    }
    return entry->second;
  }

  Graph& graph_;
  Layouts& layouts_;
  std::vector<Node> nodes_;
  std::vector<Group> groups_;
  std::unordered_map<Tensor, Source> sources_;  ///< Of all values but constants.
  std::unordered_set<Tensor> listed_;
  TensorMap transferred_;
  std::vector<Tensor> awaited_;  ///< Computed on the GPU, and yet to be brought to their readers on the CPU.
};

}  // namespace

void insert_transfers(Graph& graph, Layouts& layouts, std::vector<Group>& groups) {
  groups = TransferInserter(graph, layouts).run(groups);
}

}  // namespace kiln
