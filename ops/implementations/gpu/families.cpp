#include "ops/implementations/gpu/families.h"

#include "ops/implementations/gpu/staged_dense.h"
#include "ops/implementations/gpu/team_product.h"
#include "ops/implementations/gpu/tiled_dense.h"
#include "ops/implementations/gpu/tiled_window.h"
#include "ops/implementations/gpu/winograd.h"

namespace kiln {

// The register-tiled schedules serve three families, because they take their vector width, their tiles and the use of
// sub-groups from the GPU's figures. Only CUDA's shared memory is fast enough to repay staging.
std::vector<Implementation> gpu_implementations_of(const Primitive& primitive, const Gpu& gpu) {
  const bool stages = gpu.family == GpuFamily::cuda;
  const Implementation depthwise{"depthwise", offer_tiled_depthwise};
  const Implementation team{"team", offer_team_product};
  if (std::holds_alternative<Convolution>(primitive.kind)) {
    // Nothing has shown where Winograd pays on these families, so only a tuner chooses it.
    const Implementation winograd{"winograd", offer_gpu_winograd};
    if (stages) return {depthwise, team, {"implicit", offer_implicit_product}, winograd};
    return {depthwise, team, {"pointwise", offer_tiled_pointwise}, {"direct", offer_tiled_direct}, winograd};
  }
  if (std::holds_alternative<MatrixProduct>(primitive.kind)) {
    if (stages) return {team, {"staged", offer_staged_matrix_product}};
    return {team, {"packed", offer_tiled_matrix_product}};
  }
  if (std::holds_alternative<Pooling>(primitive.kind)) return {{"window", offer_tiled_pooling}};
  return {};
}

}  // namespace kiln
