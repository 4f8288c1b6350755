// `--log`: from a log's records to a model's schedules and layouts.
#pragma once

#include <string>
#include <vector>

#include "driver/compile.h"
#include "graph/fused_model.h"

namespace kiln::tuning {

/// Follows the model's latest verdict on the device, and gives each kernel that it leaves out its best record that is
/// still valid. Returns notes on what matched and what did not, or throws them as `InputError` if all had to.
std::vector<std::string> apply_log(const LogOptions& options, FusedModel& fused, const Target& target);

}  // namespace kiln::tuning
