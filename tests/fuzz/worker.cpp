// The input is a series of messages in either direction. It is read once as it is, and once within a sound frame.
#include "runner/worker/encoding.h"
#include "runner/worker/messages.h"
#include "tests/fuzz/fuzzer.h"

namespace kiln::fuzz {
namespace {

using namespace runner;

void require_whole(const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) require(runtime::tensor_bytes(tensor.type, tensor.shape) == tensor.bytes.size());
}

/// Sending what was read makes the sanitizers look at every value.
template <typename Message>
Message relay(Decoder& in, Encoder& out) {
  auto message = in.read<Message>();
  out.send(message);
  return message;
}

void read_messages(const MemoryFile& file) try {
  const MemoryFile sink;
  const Channel channel(file.descriptor(), sink.descriptor());
  Decoder in(channel);
  Encoder out(channel);
  while (true) {
    switch (in.read<uint8_t>() % 10) {
      case 0: relay<DescribeRequest>(in, out); break;
      case 1: require_whole(relay<MeasureRequest>(in, out).experiment.inputs); break;
      case 2: require_whole(relay<RunRequest>(in, out).inputs); break;
      case 3: require_whole(relay<BenchRequest>(in, out).run.inputs); break;
      case 4: relay<DescribeRequest::Answer>(in, out); break;
      case 5: relay<MeasureRequest::Answer>(in, out); break;
      case 6: require_whole(relay<RunRequest::Answer>(in, out)); break;
      case 7: relay<BenchRequest::Answer>(in, out); break;
      case 8: relay<Casualty>(in, out); break;
      default: in.read_last<std::string>();
    }
  }
} catch (const ConnectionLost&) {  // NOLINT(bugprone-empty-catch): every input ends so.
}

}  // namespace
}  // namespace kiln::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace kiln::fuzz;
  read_messages(MemoryFile(bytes_of(data, size)));
  const MemoryFile framed;
  kiln::runner::Channel(-1, framed.descriptor()).write_frame(bytes_of(data, size));
  framed.rewind();
  read_messages(framed);
  return 0;
}
