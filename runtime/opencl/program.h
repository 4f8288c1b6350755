#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "runtime/binary_cache.h"
#include "runtime/gpu.h"
#include "runtime/opencl/api.h"

namespace kiln::runtime::opencl {

/// Enqueues a copy of the texels that lie at `offset` in `memory`.
void fill_texture(cl_command_queue commands, cl_mem memory, uint64_t offset, const abi::Texture& texture, cl_mem image);

/// A module's kernels, built from the cache or from source and checked against their launches, and its weights.
class Program final : public GpuProgram {
 public:
  Program(GpuInfo info, const Plan& plan, BinaryCache cache, const Program* same_code = nullptr);

  [[nodiscard]] std::unique_ptr<GpuQueue> make_queue() const override;
  [[nodiscard]] std::unique_ptr<GpuBuffer> make_buffer(uint64_t bytes) const override;
  [[nodiscard]] bool maps_buffers() const override { return info_.shares_memory; }
  [[nodiscard]] uint64_t private_bytes(size_t step) const override;

  [[nodiscard]] const GpuInfo& info() const { return info_; }
  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] cl_mem constants() const { return constants_.get(); }
  /// The image for one of a launch's textures, if its operand is a constant, and otherwise null.
  [[nodiscard]] cl_mem constant_texture(size_t step, size_t index) const { return textures_[step][index].get(); }
  [[nodiscard]] bool came_from_cache() const { return came_from_cache_; }

  /// For mapping buffers outside any run.
  [[nodiscard]] cl_command_queue own_commands() const { return own_commands_.get(); }

  [[nodiscard]] Owned<cl_command_queue> make_command_queue(cl_command_queue_properties properties) const;
  [[nodiscard]] Owned<cl_mem> allocate(cl_mem_flags flags, uint64_t bytes, const std::byte* contents) const;
  [[nodiscard]] Owned<cl_mem> make_image(const abi::Texture& texture) const;
  [[nodiscard]] Owned<cl_kernel> make_kernel(const std::string& symbol) const;

  /// Puts the binary in the cache, unless it is there. Queues call it once every kernel has run.
  void save_binary() const;

 private:
  [[nodiscard]] std::string cache_key() const;
  [[nodiscard]] Owned<cl_program> build_from_cache() const;
  [[nodiscard]] Owned<cl_program> build_from_source() const;
  void make_constant_textures();
  void require_launchable(const Step& step) const;

  GpuInfo info_;
  const Plan& plan_;
  BinaryCache cache_;
  cl_device_id device_;
  Shared<cl_context> context_;
  Owned<cl_command_queue> own_commands_;
  Owned<cl_mem> constants_;
  std::vector<std::vector<Owned<cl_mem>>> textures_;  ///< For each step.
  Shared<cl_program> program_;                        ///< Null if the plan launches nothing.
  bool came_from_cache_ = false;
  mutable std::atomic<bool> is_unsaved_{false};
};

}  // namespace kiln::runtime::opencl
