#include "runtime/elf_image.h"

#include <elf.h>
#include <gmock/gmock.h>

#include <array>
#include <cstring>

#include "runtime/abi.h"
#include "runtime/error.h"
#include "support/files.h"

namespace kiln::runtime {
namespace {

TEST(ElfImage, RunsAKernel) {
  const std::vector<std::byte> file = read_file(BARE_KERNELS);
  const ElfImage image(file.data(), file.size());
  EXPECT_EQ(image.find("subtract"), nullptr);
  const auto add = reinterpret_cast<abi::KernelFunction>(image.find("add"));
  ASSERT_NE(add, nullptr);
  std::array<float, 3> values = {2, 3, 0};
  const std::array<void*, 3> buffers = {values.data(), &values[1], &values[2]};
  add(buffers.data(), 0, 1, nullptr);
  EXPECT_EQ(values[2], 5);
}

TEST(ElfImage, RefusesCodeThatNeedsADynamicLinker) {
  const std::vector<std::byte> file = read_file(HOSTED_KERNELS);
  EXPECT_THAT([&] { ElfImage(file.data(), file.size()); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("link the program dynamically")));
}

TEST(ElfImage, RefusesATruncatedFile) {
  const std::vector<std::byte> file = read_file(BARE_KERNELS);
  for (size_t size = 0; size < file.size(); size += 61) {
    const std::vector<std::byte> start(file.data(), file.data() + size);
    EXPECT_THROW(ElfImage(start.data(), start.size()), Error) << size;
  }
}

TEST(ElfImage, RefusesASegmentBeyondTheFileOrTheAddressSpace) {
  for (const size_t field : {offsetof(Elf64_Phdr, p_offset), offsetof(Elf64_Phdr, p_vaddr),
                             offsetof(Elf64_Phdr, p_filesz), offsetof(Elf64_Phdr, p_memsz)}) {
    std::vector<std::byte> file = read_file(BARE_KERNELS);
    // The linker puts a loadable segment's header right after the file's.
    std::memset(&file[sizeof(Elf64_Ehdr) + field], 0xff, sizeof(uint64_t));
    EXPECT_THROW(ElfImage(file.data(), file.size()), Error) << field;
  }
}

}  // namespace
}  // namespace kiln::runtime
