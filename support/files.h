// Whole files in and out. Every function throws `InputError`, naming the file.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/descriptor.h"

namespace kiln {

/// Also reads pipes, whose size is not known beforehand.
std::vector<std::byte> read_file(const std::filesystem::path& path);

/// UTF-8 text without its byte order mark. Each line ends in a line feed, which may follow a carriage return.
std::string read_text(const std::filesystem::path& path);

/// A file that appears complete or not at all: bytes go to a temporary neighbour, which `commit` renames.
/// A symbolic link is followed. A device or pipe cannot be replaced, so it is written directly.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  /// Without a commit, removes the temporary file and leaves `path` as it was.
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void commit();

 private:
  std::filesystem::path path_;         ///< As the user wrote it, for messages.
  std::filesystem::path destination_;  ///< With links resolved.
  std::filesystem::path temporary_;    ///< Empty when writing directly, and after the commit.
  runtime::Descriptor file_;
};

/// Replaces the file atomically.
void write_file(const std::filesystem::path& path, std::span<const std::byte> bytes);
void write_file(const std::filesystem::path& path, std::string_view text);

/// Throws `UsageError` if the file that an option names is one that the command reads, such as "the log".
void refuse_to_overwrite(const std::string& option, const std::filesystem::path& written,
                         const std::filesystem::path& read, const std::string& role);

/// Makes the directory and its parents, unless they exist.
void make_directory(const std::filesystem::path& path);

}  // namespace kiln
