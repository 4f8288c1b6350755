#include "driver/inputs/npz.h"

#include <fmt/format.h>
#include <zip.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <optional>
#include <string_view>

#include "runtime/control_groups.h"
#include "support/error.h"
#include "support/npy.h"

namespace kiln {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Member = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

constexpr std::string_view member_suffix = ".npy";
constexpr std::string_view positional_prefix = "arr_";

InputError unreadable(const std::string& source, std::string_view reason) {
  return {fmt::format("{}: the archive is damaged or cut short ({})", source, reason),
          "copy it again, or write it again with numpy.savez"};
}

Archive open_archive(std::span<const std::byte> file, const std::string& source) {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* buffer = zip_source_buffer_create(file.data(), file.size(), /*freep=*/0, &error);
  Archive archive(buffer ? zip_open_from_source(buffer, ZIP_RDONLY, &error) : nullptr, zip_discard);
  if (archive) return archive;  // It now owns the buffer.
  zip_source_free(buffer);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  throw unreadable(source, reason);
}

uint64_t recorded_size(zip_t* archive, int64_t index, const std::string& source) {
  zip_stat_t status;
  if (zip_stat_index(archive, index, 0, &status) != 0) throw unreadable(source, zip_strerror(archive));
  return status.size;
}

/// A small file can inflate a thousandfold, and each array is held up to four times on its way to a run.
void check_inflated_size(zip_t* archive, const std::string& source) {
  constexpr uint64_t most_bytes = uint64_t{2} << 30;
  const uint64_t limit = std::min(most_bytes, runtime::usable_memory("") / 4);
  uint64_t total = 0;
  for (int64_t index = 0; index < zip_get_num_entries(archive, 0); ++index) {
    total += std::min(recorded_size(archive, index, source), limit + 1);
    if (total <= limit) continue;
    throw InputError(fmt::format("{}: its arrays are beyond the limit of {} MiB for an archive", source, limit >> 20),
                     "give each array as a .npy file");
  }
}

std::vector<std::byte> read_member(zip_t* archive, int64_t index, const std::string& source) {
  const Member member(zip_fopen_index(archive, index, 0), zip_fclose);
  if (!member) throw unreadable(source, zip_strerror(archive));
  const uint64_t size = recorded_size(archive, index, source);
  std::vector<std::byte> bytes;
  std::vector<std::byte> chunk(size_t{1} << 16);
  // Only at the end does libzip compare the checksum.
  while (const int64_t count = zip_fread(member.get(), chunk.data(), chunk.size())) {
    if (count < 0) throw unreadable(source, zip_file_strerror(member.get()));
    if (bytes.size() + count > size) throw unreadable(source, "an array is longer than it says");
    bytes.insert(bytes.end(), chunk.begin(), chunk.begin() + count);
  }
  return bytes;
}

/// N for "arr_N".
std::optional<size_t> position_of(std::string_view name) {
  if (!name.starts_with(positional_prefix)) return std::nullopt;
  name.remove_prefix(positional_prefix.size());
  size_t position = 0;
  const auto [end, error] = std::from_chars(name.begin(), name.end(), position);
  return error == std::errc() && end == name.end() ? std::optional(position) : std::nullopt;
}

}  // namespace

std::vector<GivenTensor> parse_npz(std::span<const std::byte> file, const std::string& source) {
  const Archive archive = open_archive(file, source);
  check_inflated_size(archive.get(), source);
  std::vector<GivenTensor> tensors;
  for (int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    const char* stored_name = zip_get_name(archive.get(), index, 0);
    if (!stored_name) throw unreadable(source, zip_strerror(archive.get()));
    std::string name = stored_name;
    if (!name.ends_with(member_suffix)) {
      throw InputError(fmt::format("{}: this zip archive is not an .npz file: it holds '{}'", source, name),
                       "save the arrays with numpy.savez (a file from torch.save will not do)");
    }
    name.resize(name.size() - member_suffix.size());
    const std::string member_source = fmt::format("{}[{}]", source, name);
    tensors.push_back({name, member_source, parse_npy(read_member(archive.get(), index, source), member_source)});
  }
  if (tensors.empty()) throw InputError(source + ": the archive holds no arrays", "pass the arrays to numpy.savez");

  std::ranges::stable_sort(tensors, {}, [](const GivenTensor& given) { return position_of(given.name); });
  for (GivenTensor& given : tensors) {
    if (position_of(given.name)) given.name.clear();
  }
  return tensors;
}

}  // namespace kiln
