#include <array>
#include <cstring>
#include <optional>

#include "runtime/byte_range.h"
#include "runtime/format.h"
#include "runtime/loader.h"
#include "runtime/validation.h"

namespace kiln::runtime {
namespace {

using format::SectionKind;

class Sections {
 public:
  Sections(ByteRange file, uint32_t count) {
    const ByteRange table = file.slice(sizeof(format::Header), count * sizeof(format::Section));
    for (const format::Section& section : table.records<format::Section>()) {
      const ByteRange bytes = file.slice(section.offset, section.bytes);
      require(section.offset % abi::buffer_alignment == 0, "a section is misaligned");
      const auto kind = static_cast<uint32_t>(section.kind);
      if (kind > format::last_section_kind) {
        if ((section.flags & format::section_is_optional) != 0) continue;
        throw too_new("section kind", kind);
      }
      require(by_kind_[kind].data == nullptr, "a section appears twice");
      by_kind_[kind] = bytes;
    }
  }

  ByteRange operator[](SectionKind kind) const { return by_kind_[static_cast<uint32_t>(kind)]; }

  [[nodiscard]] std::string text(format::Text where) const {
    return std::string((*this)[SectionKind::strings].slice(where.first, where.count).text());
  }

 private:
  std::array<ByteRange, format::last_section_kind + 1> by_kind_;
};

std::vector<Port> read_ports(const Sections& sections, SectionKind kind) {
  std::vector<Port> ports;
  for (const format::Port& record : sections[kind].records<format::Port>()) {
    if (element_bytes(record.type) == 0) throw too_new("element type", static_cast<uint32_t>(record.type));
    std::vector<int64_t> shape = sections[SectionKind::extents].records<int64_t>(record.shape);
    const bool is_held = kind == SectionKind::outputs && record.buffer > 0;
    const std::optional<size_t> bytes = is_held ? 0 : tensor_bytes(record.type, shape);
    require(bytes.has_value(), "a shape is out of range");
    ports.push_back({sections.text(record.name), record.type, std::move(shape), *bytes});
    if (is_held) ports.back().buffer = record.buffer - 1;
  }
  return ports;
}

void require_known(abi::Device device) {
  if (device > abi::Device::cuda) throw too_new("device kind", static_cast<uint32_t>(device));
}

Operand read_operand(const Sections& sections, const Operand& record) {
  const abi::Space space = record.space;
  const bool is_indexed = space == abi::Space::input || space == abi::Space::output || space == abi::Space::reserved ||
                          (is_arena(space) && sections[SectionKind::shared_places].size > 0);
  return {space, is_indexed ? record.index : 0, record.offset};
}

void read_output_extents(const Sections& sections, std::vector<Port>& outputs) {
  for (const auto& [output, axis, place] : sections[SectionKind::output_extents].records<format::OutputExtent>()) {
    require(output < outputs.size() && axis < outputs[output].shape.size(), "an extent belongs to no output's axis");
    outputs[output].extents.push_back({axis, read_operand(sections, place)});
  }
}

void read_input_extents(const Sections& sections, std::vector<Port>& inputs) {
  for (const auto& [input, axis, place, least] : sections[SectionKind::input_extents].records<format::InputExtent>()) {
    require(input < inputs.size() && axis < inputs[input].shape.size(), "an extent belongs to no input's axis");
    require(0 < least && least <= inputs[input].shape[axis], "an input's range is empty");
    inputs[input].extents.push_back({axis, read_operand(sections, place), least});
  }
}

void read_updates(const Sections& sections, Plan& plan) {
  for (const auto& [output, input] : sections[SectionKind::updates].records<format::Update>()) {
    require(output < plan.outputs.size() && input < plan.inputs.size() &&
                plan.outputs[output].bytes == plan.inputs[input].bytes,
            "an output updates no input of its size");
    plan.outputs[output].updated_input = input;
  }
}

Step read_step(const Sections& sections, const format::Step& record) {
  require_known(record.device);
  Step step{record.kind,    {},           sections.text(record.text), record.tasks, record.device,
            record.threads, record.bytes, record.unit_bytes,          record.body};
  for (const Operand& operand : sections[SectionKind::operands].records<Operand>(record.operands)) {
    step.operands.push_back(read_operand(sections, operand));
  }
  return step;
}

format::Memory read_memory(const Sections& sections) {
  const auto records = sections[SectionKind::memory].records<format::Memory>();
  require(records.size() == 1, "it does not say how much memory it needs");
  require(records[0].arena_bytes <= abi::max_buffer_bytes && records[0].scratch_bytes <= abi::max_buffer_bytes,
          "a memory size is out of range");
  return records[0];
}

void read_description(const Sections& sections, Plan& plan) {
  for (const abi::Frame& frame : sections[SectionKind::frame].records<abi::Frame>()) {
    require(!plan.frame, "it has two frames");
    plan.frame = frame;
  }
  for (const auto& [key, value] : sections[SectionKind::metadata].records<format::MetadataEntry>())
    plan.metadata.emplace_back(sections.text(key), sections.text(value));
  for (const format::Text label : sections[SectionKind::labels].records<format::Text>())
    plan.labels.push_back(sections.text(label));
}

GpuPlan read_gpu(const Sections& sections) {
  GpuPlan gpu;
  const auto records = sections[SectionKind::gpu].records<format::Gpu>();
  for (const auto& [start, bytes, tensor] : sections[SectionKind::shared_places].records<format::SharedPlace>()) {
    gpu.shared_places.push_back({start, bytes, tensor});
  }
  if (records.empty()) return gpu;
  require_known(records[0].device);
  require(records.size() == 1 && records[0].arena_bytes <= abi::max_buffer_bytes, "its GPU's needs are out of range");
  gpu.device = records[0].device;
  gpu.source = sections[SectionKind::gpu_source].text();
  for (const format::Text name : sections[SectionKind::gpu_extensions].records<format::Text>()) {
    gpu.extensions.push_back(sections.text(name));
  }
  gpu.binary = sections[SectionKind::gpu_binary].data;
  gpu.binary_bytes = sections[SectionKind::gpu_binary].size;
  gpu.binary_architecture = records[0].binary_architecture;
  gpu.arena_bytes = records[0].arena_bytes;
  gpu.constants = sections[SectionKind::gpu_constants].data;
  gpu.constant_bytes = sections[SectionKind::gpu_constants].size;
  return gpu;
}

Packing read_packing(const Sections& sections) {
  const auto records = sections[SectionKind::packing].records<format::Packing>();
  if (records.empty()) return {};
  require(records.size() == 1, "it gives the size of its packed weights twice");
  Packing packing{{}, records[0].bytes, records[0].gpu_bytes, records[0].source_bytes};
  for (const format::Step& record : sections[SectionKind::packing_steps].records<format::Step>()) {
    packing.steps.push_back(read_step(sections, record));
  }
  return packing;
}

}  // namespace

Plan read_plan(const Mapping& image) {
  const ByteRange file{image.data(), image.size() - sizeof(format::Trailer)};
  const format::Header header = file.records<format::Header>({0, 1}).front();
  const Sections sections(file, header.section_count);

  Plan plan;
  plan.architecture = header.architecture;
  for (const format::Text name : sections[SectionKind::cpu_features].records<format::Text>()) {
    plan.cpu_features.push_back(sections.text(name));
  }
  plan.inputs = read_ports(sections, SectionKind::inputs);
  plan.outputs = read_ports(sections, SectionKind::outputs);
  read_input_extents(sections, plan.inputs);
  read_output_extents(sections, plan.outputs);
  read_updates(sections, plan);
  read_description(sections, plan);
  const format::Memory memory = read_memory(sections);
  plan.arena_bytes = memory.arena_bytes;
  plan.scratch_bytes = memory.scratch_bytes;
  plan.reserved_buffers = memory.reserved_buffers;
  plan.code = sections[SectionKind::code].data;
  plan.code_bytes = sections[SectionKind::code].size;
  plan.constants = sections[SectionKind::constants].data;
  plan.constant_bytes = sections[SectionKind::constants].size;
  plan.gpu = read_gpu(sections);
  plan.report = sections[SectionKind::report].text();
  for (const format::Step& record : sections[SectionKind::steps].records<format::Step>()) {
    plan.steps.push_back(read_step(sections, record));
  }
  for (const auto& [step, texture] : sections[SectionKind::textures].records<format::StepTexture>()) {
    require(step < plan.steps.size(), "a texture belongs to no step");
    plan.steps[step].textures.push_back(texture);
  }
  plan.packing = read_packing(sections);
  validate(plan);
  return plan;
}

}  // namespace kiln::runtime
