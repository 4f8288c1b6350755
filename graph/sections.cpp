#include "graph/sections.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <ranges>
#include <set>

#include "graph/layer.h"
#include "graph/layer_key.h"
#include "graph/passes/chain_layers.h"

namespace kiln {
namespace {

/// Each doubles a section's choices, and a search sees only the whole section's time.
constexpr size_t most_links = 4;

bool is_costly(const Node& node) {
  return std::ranges::any_of(parts(expressions_of(node.definition)), [](const Expr& part) {
    return part.op() == Op::exp || part.op() == Op::tanh || part.op() == Op::erf;
  });
}

/// The primitives whose epilogues need so many registers and instructions that a loop of their own may be faster.
std::vector<size_t> costly_epilogues(const Graph& graph, const Group& group) {
  std::vector<size_t> primitives;
  bool has_costly_node = false;
  for (const size_t position : group.nodes | std::views::reverse) {
    const Node& node = graph.nodes[position];
    if (node.primitive && has_costly_node && node.value.type().is_float()) primitives.push_back(position);
    has_costly_node = !node.primitive && (has_costly_node || is_costly(node));
  }
  return primitives;
}

/// The values that a chain streams from one of its layers to the next.
std::vector<size_t> links_within(const Graph& graph, const Group& group) {
  std::vector<size_t> links;
  for (const size_t position : group.nodes) {
    const Node& node = graph.nodes[position];
    const auto streams_it = [&](size_t reader) {
      return graph.nodes[reader].primitive && graph.nodes[reader].primitive->operands[0] == node.value;
    };
    if (!is_view(node) && std::ranges::any_of(group.nodes, streams_it)) links.push_back(position);
  }
  return links;
}

class SectionFinder {
 public:
  SectionFinder(const GroupedGraph& grouped, const Target& target) : grouped_(grouped), target_(target) {
    for (size_t index = 0; index < grouped.groups.size(); ++index) {
      owners_.push_back(index);
      sections_.push_back({.groups = {index}});
      links_.push_back(links_within(grouped.graph, grouped.groups[index]));
    }
  }

  std::vector<Section> run() && {
    if (!target_.gpu) {
      for (const auto& [producer, consumer] : possible_links(grouped_, target_)) link(producer, consumer);
    }
    for (size_t index = 0; index < sections_.size(); ++index) finish(sections_[index], links_[index]);
    std::erase_if(sections_, [](const Section& section) { return section.boundaries.empty(); });
    return std::move(sections_);
  }

 private:
  void link(size_t producer, size_t consumer) {
    const size_t from = owners_[producer];
    const size_t to = owners_[consumer];
    if (links_[from].size() + links_[to].size() >= most_links) return;
    links_[to].push_back(grouped_.groups[producer].root());
    std::ranges::copy(std::exchange(links_[from], {}), std::back_inserter(links_[to]));
    for (const size_t group : std::exchange(sections_[from].groups, {})) {
      owners_[group] = to;
      sections_[to].groups.push_back(group);
    }
  }

  void finish(Section& section, std::vector<size_t> links) const {
    const Graph& graph = grouped_.graph;
    std::ranges::sort(section.groups);
    std::ranges::sort(links);
    for (size_t number = 0; number < links.size(); ++number) {
      const auto ends_there = [&](size_t group) { return grouped_.groups[group].root() == links[number]; };
      section.boundaries.push_back(
          {links[number], fmt::format("chain.{}", number + 1), std::ranges::none_of(section.groups, ends_there)});
    }
    for (const size_t group : section.groups) {
      if (!is_fixed_or_open_layer(graph, grouped_.groups[group])) continue;
      for (const size_t primitive : costly_epilogues(graph, grouped_.groups[group]))
        section.boundaries.push_back({primitive, epilogues_knob, true});
    }
    if (section.boundaries.empty()) return;

    const auto layers = transformed(
        section.groups, [&](size_t group) { return Layer(graph, grouped_.storage, grouped_.groups[group], target_); });
    section.key = fmt::format("section of {}", fmt::join(transformed(layers, &Layer::key), " | then "));
    section.description = fmt::format("section of {}", fmt::join(transformed(layers, &Layer::description), ", "));
  }

  const GroupedGraph& grouped_;
  const Target& target_;
  std::vector<size_t> owners_;              ///< For each group, the index of its section.
  std::vector<Section> sections_;           ///< At first, one for each group.
  std::vector<std::vector<size_t>> links_;  ///< For each section.
};

/// `root` and those of `nodes` that it needs, short of any that are `stored`.
std::vector<size_t> nodes_behind(size_t root, const std::set<size_t>& nodes, const std::set<size_t>& stored,
                                 const Graph& graph) {
  std::unordered_set<Tensor> needed;
  std::vector<size_t> members;
  for (const size_t position : nodes | std::views::reverse) {
    if (position != root && (stored.contains(position) || !needed.contains(graph.nodes[position].value))) continue;
    members.insert(members.begin(), position);
    for (const Tensor& input : inputs_of(graph.nodes[position])) needed.insert(input);
  }
  return members;
}

}  // namespace

std::vector<Knob> Section::knobs() const {
  Knobs all;
  for (const Boundary& boundary : boundaries) all.ask_whether(boundary.knob, boundary.is_inside);
  return all.asked();
}

std::vector<Section> find_sections(const GroupedGraph& grouped, const Target& target) {
  return SectionFinder(grouped, target).run();
}

OrRefusal<std::vector<Group>> groups_with(const KnobValues& knobs, const Section& section, const GroupedGraph& grouped,
                                          const Target& target) {
  const Group& last = grouped.groups[section.groups.back()];
  std::set<size_t> nodes;
  for (const size_t group : section.groups)
    nodes.insert(grouped.groups[group].nodes.begin(), grouped.groups[group].nodes.end());
  std::set<size_t> stored = {last.root()};
  Knobs tuned(knobs);
  for (const Section::Boundary& boundary : section.boundaries) {
    if (!tuned.ask_whether(boundary.knob, boundary.is_inside)) stored.insert(boundary.node);
  }

  std::vector<Group> groups;
  for (const size_t root : stored) {
    Group& group = groups.emplace_back(last);
    group.nodes = nodes_behind(root, nodes, stored, grouped.graph);
    if (!links_within(grouped.graph, group).empty() && !can_chain(grouped.graph, grouped.storage, group, target))
      return Refusal{"these layers cannot share a kernel"};
  }
  return groups;
}

std::vector<std::string> regroup_sections(GroupedGraph& grouped, const std::map<std::string, Choice>& choices,
                                          const Target& target) {
  std::vector<std::string> keys;
  std::vector<Group> groups = grouped.groups;
  for (const Section& section : find_sections(grouped, target)) {
    const auto choice = choices.find(section.key);
    if (choice == choices.end()) continue;
    const OrRefusal<std::vector<Group>> made = groups_with(choice->second.knobs, section, grouped, target);
    if (std::holds_alternative<Refusal>(made)) continue;
    for (const size_t group : section.groups) groups[group].nodes.clear();
    std::ranges::copy(std::get<std::vector<Group>>(made), std::back_inserter(groups));
    keys.push_back(section.key);
  }
  std::erase_if(groups, [](const Group& group) { return group.nodes.empty(); });
  std::ranges::sort(groups, {}, &Group::root);
  grouped.groups = std::move(groups);
  return keys;
}

}  // namespace kiln
