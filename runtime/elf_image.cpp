#include "runtime/elf_image.h"

#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "runtime/byte_range.h"
#include "runtime/cpu.h"
#include "runtime/error.h"
#include "runtime/rounding.h"
#include "runtime/validation.h"

namespace kiln::runtime {
namespace {

constexpr uint64_t max_image_bytes = uint64_t{1} << 30;
constexpr uint32_t packed_relocations = 19;  ///< SHT_RELR, which older headers lack.

uint64_t page_bytes() { return static_cast<uint64_t>(sysconf(_SC_PAGESIZE)); }

Error needs_linker(const std::string& what) {
  return {KILN_UNSUPPORTED_MODULE, "the module's code " + what + ", which a statically linked program cannot load",
          "link the program dynamically, or compile the model again with this version of Kiln"};
}

Elf64_Ehdr read_header(ByteRange file) {
  const Elf64_Ehdr header = file.records<Elf64_Ehdr>({0, 1}).front();
  const int machine = host_architecture == abi::Architecture::x86_64 ? EM_X86_64 : EM_AARCH64;
  require(std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_ident[EI_CLASS] == ELFCLASS64 &&
              header.e_ident[EI_DATA] == ELFDATA2LSB && header.e_type == ET_DYN && header.e_machine == machine &&
              header.e_phentsize == sizeof(Elf64_Phdr) && header.e_shentsize == sizeof(Elf64_Shdr),
          "its code is not a shared object for this machine");
  return header;
}

/// In the order of their addresses. No two share a page, so each can have its own protection.
std::vector<Elf64_Phdr> read_segments(ByteRange file, const Elf64_Ehdr& header) {
  std::vector<Elf64_Phdr> segments;
  uint64_t end = 0;
  for (const Elf64_Phdr& segment :
       file.slice(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr)).records<Elf64_Phdr>()) {
    if (segment.p_type == PT_TLS) throw needs_linker("has thread-local data");
    if (segment.p_type != PT_LOAD) continue;
    require(segment.p_vaddr >= end && segment.p_vaddr <= max_image_bytes &&
                segment.p_memsz <= max_image_bytes - segment.p_vaddr && segment.p_filesz <= segment.p_memsz,
            "a segment of its code is out of range");
    end = round_up(segment.p_vaddr + segment.p_memsz, page_bytes());
    segments.push_back(segment);
  }
  require(!segments.empty(), "its code has no segments");
  return segments;
}

void require_self_contained(const Elf64_Shdr& section) {
  if (section.sh_size == 0) return;
  const uint32_t type = section.sh_type;
  if (type == SHT_RELA || type == SHT_REL || type == packed_relocations) throw needs_linker("has relocations");
  if (type == SHT_INIT_ARRAY || type == SHT_FINI_ARRAY) throw needs_linker("has constructors or destructors");
  if ((section.sh_flags & SHF_WRITE) != 0 && type == SHT_PROGBITS) throw needs_linker("has variables");
  require(section.sh_addralign <= page_bytes(), "a section of its code is aligned beyond a page");
}

bool is_executable(const std::vector<Elf64_Phdr>& segments, uint64_t address) {
  return std::any_of(segments.begin(), segments.end(), [&](const Elf64_Phdr& segment) {
    return (segment.p_flags & PF_X) != 0 && address >= segment.p_vaddr && address - segment.p_vaddr < segment.p_filesz;
  });
}

std::string_view name_at(std::string_view names, uint32_t offset) {
  const size_t end = names.find('\0', offset);
  require(end != std::string_view::npos, "a name in its code is out of range");
  return names.substr(offset, end - offset);
}

Mapping place(ByteRange file, const std::vector<Elf64_Phdr>& segments) {
  Mapping memory(segments.back().p_vaddr + segments.back().p_memsz);
  for (const Elf64_Phdr& segment : segments) {
    const ByteRange contents = file.slice(segment.p_offset, segment.p_filesz);
    std::copy_n(contents.data, contents.size, memory.data() + segment.p_vaddr);
  }
  // Kernels keep no state, so nothing stays writable.
  memory.make_read_only();
  for (const Elf64_Phdr& segment : segments) {
    if ((segment.p_flags & PF_X) == 0) continue;
    char* const first_page = reinterpret_cast<char*>(memory.data()) + segment.p_vaddr / page_bytes() * page_bytes();
    char* const end = reinterpret_cast<char*>(memory.data()) + segment.p_vaddr + segment.p_memsz;
    if (mprotect(first_page, static_cast<size_t>(end - first_page), PROT_READ | PROT_EXEC) != 0) {
      throw Error(KILN_OUT_OF_RESOURCES, "cannot make the module's code executable: " + describe_errno(errno),
                  "let the process make memory executable, or link the program dynamically");
    }
    __builtin___clear_cache(first_page, end);
  }
  return memory;
}

}  // namespace

ElfImage::ElfImage(const std::byte* data, size_t bytes) {
  const ByteRange file{data, bytes};
  const Elf64_Ehdr header = read_header(file);
  const std::vector<Elf64_Phdr> segments = read_segments(file, header);
  const auto sections = file.slice(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)).records<Elf64_Shdr>();
  for (const Elf64_Shdr& section : sections) {
    require_self_contained(section);
    if (section.sh_type != SHT_DYNSYM) continue;
    require(section.sh_link < sections.size(), "the symbols of its code have no names");
    const std::string_view names =
        file.slice(sections[section.sh_link].sh_offset, sections[section.sh_link].sh_size).text();
    for (const Elf64_Sym& symbol : file.slice(section.sh_offset, section.sh_size).records<Elf64_Sym>()) {
      const std::string name(name_at(names, symbol.st_name));
      if (symbol.st_shndx == SHN_UNDEF && !name.empty()) throw needs_linker("imports '" + name + "'");
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
      require(is_executable(segments, symbol.st_value), "a kernel lies outside its code");
      functions_.push_back({name, symbol.st_value});
    }
  }
  memory_ = place(file, segments);
}

void* ElfImage::find(std::string_view symbol) const {
  for (const auto& [name, offset] : functions_) {
    if (name == symbol) return memory_.data() + offset;
  }
  return nullptr;
}

}  // namespace kiln::runtime
