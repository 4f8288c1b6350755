#include "ir/knobs.h"

#include <algorithm>

namespace kiln {

int64_t Knobs::ask(const std::string& name, std::vector<int64_t> choices, int64_t default_value) {
  choices.push_back(default_value);
  std::ranges::sort(choices);
  choices.erase(std::unique(choices.begin(), choices.end()), choices.end());
  if (choices.size() > 1 && std::ranges::count(asked_, name, &Knob::name) == 0)
    asked_.push_back({name, choices, default_value});
  const auto tuned = tuned_.find(name);
  return tuned != tuned_.end() && std::ranges::binary_search(choices, tuned->second) ? tuned->second : default_value;
}

std::vector<int64_t> doublings_below(int64_t end, int64_t least) {
  std::vector<int64_t> counts;
  for (int64_t count = least; count < end; count *= 2) counts.push_back(count);
  return counts;
}

}  // namespace kiln
