// What a log knows of today's layers and models. Records of version 1 are migrated here, since that takes the model.
// `records` are those of one device and thread count.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "autotune/log/record.h"
#include "autotune/search/task.h"
#include "graph/decisions.h"
#include "graph/grouped_graph.h"
#include "ops/implementation.h"

namespace kiln::autotune {

/// Whether a record is of the task, or in version 1 may be. That has only a description which later versions can match.
bool may_be_of(const Record& record, const Task& task);

std::vector<Record> records_of(const Task& task, std::span<const Record> records);

/// A logged choice as it would be compiled today. It is refused as stale if it is no longer offered or feasible, or if
/// it failed in any of the task's `records`. Loops that have changed are no obstacle.
OrRefusal<Point> validate_choice(const Choice& choice, const Task& task, std::span<const Record> records);

/// A digest of the keys of the model's layers and of how they are connected, by which a log knows its verdicts.
std::string model_key(const GroupedModel& model, const Target& target);

/// Version 1 chained layers by another rule, and did not log it. These are the sections that must be regrouped, so that
/// the model has the kernels that such records describe.
Choices grouping_of_version_1(const GroupedModel& model, const Target& target, std::span<const Record> records);

struct LoggedVerdict {
  Decisions decisions;  ///< The choices may be stale.
  int64_t time = 0;
};

std::optional<LoggedVerdict> latest_verdict(const GroupedModel& model, const Target& target,
                                            std::span<const Record> records);

void write_decisions(const Decisions& decisions, const GroupedModel& model, const Target& target, Record& verdict);

}  // namespace kiln::autotune
