// The latest trials of every search for a target, kept in the cache folder so that the next model's search learns from
// them. They only guide it: what a module is compiled with comes from its own log.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "autotune/log/record.h"
#include "runtime/binary_cache.h"

namespace kiln::autotune {

/// Oldest first. The keys that `known` has records of are left out.
std::vector<Record> cached_trials(const runtime::BinaryCache& cache, const std::string& target,
                                  std::span<const Record> known);

/// Adds a sample of the target's trials among the records, in place of any with their keys. The oldest kernels make
/// room.
void cache_trials(const runtime::BinaryCache& cache, const std::string& target, std::span<const Record> records);

}  // namespace kiln::autotune
