#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/abi.h"
#include "runtime/gpu.h"
#include "runtime/io_buffer.h"
#include "runtime/loader.h"
#include "runtime/mapping.h"
#include "runtime/plan.h"
#include "runtime/shared_object.h"

namespace kiln::runtime {

/// A module that is loaded and ready to run. It never changes, so sessions on any threads may share it.
class Model {
 public:
  /// Both validate the whole module before they load its code, and throw `Error`. `device` picks among GPUs, as
  /// `choose_gpu` describes.
  static std::shared_ptr<const Model> load(const std::string& path, const std::string& device = "",
                                           FileAccess access = FileAccess::copy);
  static std::shared_ptr<const Model> load_from_memory(const void* data, size_t bytes, const std::string& device = "");

  /// `image` comes from `read_image`.
  explicit Model(Mapping image, const std::string& device = "");

  /// `choose` is called only if the module uses a GPU. If `earlier` has the same OpenCL source for that device, its
  /// program is shared and not built again.
  Model(Mapping image, const std::function<GpuInfo(const Plan&)>& choose, const Model* earlier = nullptr);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model();

  /// Its GPU constants are on the GPU alone, and their size includes those that were packed.
  [[nodiscard]] const Plan& plan() const { return plan_; }

  /// Null unless the step is a launch on the CPU.
  [[nodiscard]] abi::KernelFunction kernel(size_t step) const { return kernels_[step]; }

  /// Both are null unless the module uses a GPU.
  [[nodiscard]] const GpuInfo* gpu() const { return gpu_ ? &*gpu_ : nullptr; }
  [[nodiscard]] const GpuProgram* gpu_program() const { return gpu_program_.get(); }

  [[nodiscard]] IoBufferList& io_buffers() const { return io_buffers_; }

 private:
  abi::KernelFunction find_kernel(const std::string& symbol);
  /// Returns the block that `plan_.gpu.constants` now points to, if the GPU has weights to pack.
  Mapping pack_weights();

  Mapping image_;
  Mapping packed_weights_;
  Plan plan_;
  std::optional<SharedObject> code_;  ///< A model that only checks its inputs has none.
  std::vector<abi::KernelFunction> kernels_;
  std::optional<GpuInfo> gpu_;
  std::unique_ptr<GpuProgram> gpu_program_;
  mutable IoBufferList io_buffers_;
};

}  // namespace kiln::runtime
