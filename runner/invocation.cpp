#include "runner/invocation.h"

#include <algorithm>

namespace kiln::runner {

Invocation::Invocation(const std::shared_ptr<const runtime::Model>& model, const std::vector<Tensor>& inputs,
                       int threads, uint64_t memory_limit)
    : session_(model, threads, memory_limit) {
  for (const runtime::Port& port : model->plan().outputs) outputs_.emplace_back(port.bytes);
  for (const Tensor& input : inputs) input_buffers_.push_back({input.bytes.data(), input.bytes.size()});
  for (const runtime::Mapping& output : outputs_) output_buffers_.push_back({output.data(), output.size()});
}

void Invocation::update_in_place() {
  for (size_t index = 0; index < outputs_.size(); ++index) {
    const std::optional<size_t> updated = session_.model().plan().outputs[index].updated_input;
    if (!updated) continue;
    kiln_input& input = input_buffers_[*updated];
    std::copy_n(static_cast<const std::byte*>(input.data), input.bytes, outputs_[index].data());
    input.data = outputs_[index].data();
  }
}

std::vector<Tensor> copy_outputs(const runtime::Session& session) {
  std::vector<Tensor> tensors;
  for (const runtime::Port& written : session.outputs()) {
    const std::byte* const data = session.output_data(tensors.size());
    tensors.push_back({written.type, written.shape, {data, data + written.bytes}});
  }
  return tensors;
}

runtime::Buffers Invocation::buffers() const {
  return {input_buffers_.data(), input_buffers_.size(), output_buffers_.data(), output_buffers_.size()};
}

}  // namespace kiln::runner
