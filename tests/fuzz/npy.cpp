#include "runner/npy.h"

#include "runner/error.h"
#include "tests/fuzz/fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  using namespace kiln;
  const runner::Tensor tensor = runner::parse_npy(fuzz::bytes_of(data, size), "input");
  fuzz::require(runtime::tensor_bytes(tensor.type, tensor.shape) == tensor.bytes.size());
  return 0;
} catch (const kiln::runner::Error&) {
  return 0;
}
