// Real workers, and modules made of the kernels in fixture/faulty_kernels.c.
#pragma once

#include <string>
#include <vector>

#include "driver/module_contents.h"
#include "runner/worker/experiment.h"

namespace kiln::fixture {

/// A shell command.
std::string worker();

runner::Image image_of(const ModuleContents& contents);

/// One launch of the kernel, from a float32[100] to another.
ModuleContents faulty_module(const std::string& kernel);

/// A candidate for each kernel, with `twice` as the reference, and three rounds.
runner::Experiment experiment_with(const std::vector<std::string>& kernels);

std::vector<std::string> outcomes_of(const std::vector<runner::Measurement>& measurements);

}  // namespace kiln::fixture
