#pragma once

#include <optional>

#include "driver/camera/camera_options.h"
#include "driver/metadata.h"
#include "graph/graph.h"

namespace kiln {

/// Puts a frame's stages in front of a graph, and decoding behind it. Throws `InputError` if the graph does not suit.
///
///   float32[1,3,640,640] -> model -> [1,84,8400]    =>    uint8[1620,1920] -> frame -> model -> detect -> [n,6]
///
/// `labels` is how many classes have names, if any do. `has_pitches` is as in `abi::Frame`.
std::optional<abi::Frame> add_camera(Graph& graph, const CameraOptions& options, int64_t labels, bool has_pitches);

/// The key that says how a frame is fitted to the model's input.
constexpr const char* fit_key = "kiln.fit";

/// The keys that say what was added, which all begin with "kiln.".
Metadata describe_camera(const CameraOptions& options);

}  // namespace kiln
