#include "runtime/shared_object.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/memfd.h>
#include <sys/syscall.h>

#include <cerrno>

#include "runtime/error.h"
#include "runtime/static_program.h"

namespace kiln::runtime {
namespace {

std::string path_of(const Descriptor& file) { return "/proc/self/fd/" + std::to_string(file.number()); }

/// glibc has a function for this only from 2.27.
int create_memory_file(const char* name) { return static_cast<int>(syscall(SYS_memfd_create, name, MFD_CLOEXEC)); }

bool is_loaded(const std::string& path) {
  void* const handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle != nullptr) dlclose(handle);
  return handle != nullptr;
}

}  // namespace

SharedObject::SharedObject(const std::byte* data, size_t bytes) {
  if (is_static_program()) {
    image_.emplace(data, bytes);
    return;
  }
  file_ = Descriptor(create_memory_file("kiln-kernels"));
  // Other code in the process may have loaded a library by the same path and closed its descriptor. The dynamic linker
  // would answer with that library, so move on to a number that it does not know.
  while (file_.is_open() && is_loaded(path_of(file_))) {
    file_ = Descriptor(fcntl(file_.number(), F_DUPFD_CLOEXEC, file_.number() + 1));
  }
  if (!file_.is_open() || !file_.write_all(data, bytes)) {
    if (is_out_of_descriptors(errno)) throw lack_of_descriptors(errno);
    const std::string reason = describe_errno(errno);
    throw Error(KILN_OUT_OF_RESOURCES, "cannot put the module's code in a memory file: " + reason,
                "check the process's limits on files and memory, and that it may call memfd_create");
  }
  handle_ = dlopen(path_of(file_).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) {
    // The dynamic linker needs a descriptor of its own, and gives its reason only in words.
    const Descriptor spare(fcntl(file_.number(), F_DUPFD_CLOEXEC, 0));
    if (!spare.is_open()) throw lack_of_descriptors(errno);
    throw Error(KILN_BAD_MODULE, std::string("cannot load the module's code: ") + dlerror(),
                "check that /proc is mounted, or compile the model again");
  }
}

SharedObject::~SharedObject() {
  if (handle_ != nullptr) dlclose(handle_);
}

abi::KernelFunction SharedObject::kernel(const std::string& symbol) const {
  void* const address = image_ ? image_->find(symbol) : dlsym(handle_, symbol.c_str());
  if (address == nullptr) {
    throw Error(KILN_BAD_MODULE, "the module is malformed: its code has no kernel '" + symbol + "'",
                "compile the model again");
  }
  return reinterpret_cast<abi::KernelFunction>(address);
}

}  // namespace kiln::runtime
