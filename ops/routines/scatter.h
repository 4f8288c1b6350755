#pragma once

#include <optional>

#include "ir/tensor.h"

namespace kiln {

/// `data`, after this loop over the indices of `updates`, in order:
///
///   result[i, with positions[i] at `axis`] = updates[i]
///
/// With a combiner, the update is combined with what is there. `positions` are int64, have the shape of `updates`,
/// and are below the extent of the axis; a negative one is skipped. In its other dimensions `updates` fits in `data`.
Tensor scatter(const Tensor& data, const Tensor& positions, const Tensor& updates, size_t axis,
               std::optional<Combiner> combiner);

}  // namespace kiln
