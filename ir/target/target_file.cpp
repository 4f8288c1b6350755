#include "ir/target/target_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>

#include "support/error.h"

namespace kiln {
namespace {

using nlohmann::json;

constexpr int64_t format_version = 1;

/// The library would let the last of two equal keys win.
json parse_flat_object(std::string_view text) try {
  std::set<std::string> keys;
  const auto check = [&](int depth, json::parse_event_t event, const json& parsed) {
    if ((depth > 1 && event != json::parse_event_t::value) || (depth > 0 && event == json::parse_event_t::object_start))
      throw InputError("a value is nested", "give each key a number, a string or a list of strings");
    if (event == json::parse_event_t::key && !keys.insert(parsed.get<std::string>()).second)
      throw InputError(fmt::format("{} is given twice", parsed.dump()), "keep one of them");
    return true;
  };
  json document = json::parse(text, check, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  if (!document.is_object()) throw InputError("it is not a JSON object", R"(write {"version": 1, "cpu": "x86-64-v3"})");
  return document;
} catch (const json::exception& error) {
  const std::string_view message = error.what();
  throw InputError(fmt::format("it is not valid JSON:{}", message.substr(message.find(']') + 1)),
                   "correct it, and save it as UTF-8");
}

/// Takes keys out of an object, so that those that are left are unknown.
class Reader {
 public:
  Reader(json object, const HostQueries& queries) : object_(std::move(object)), queries_(queries) {}

  int64_t number(const std::string& key, int64_t least, int64_t most, int64_t fallback) {
    const json value = take(key, fallback);
    const double real = value.is_number() ? value.get<double>() : -1;
    if (real < static_cast<double>(least) || real > static_cast<double>(most) || real != std::floor(real))
      throw InputError(fmt::format("\"{}\" is {}", key, value.dump()),
                       fmt::format("give a whole number from {} to {}", least, most));
    return static_cast<int64_t>(real);
  }

  Target named_target(const std::string& key, const std::string& fallback, bool has_gpu) {
    const json value = take(key, fallback);
    try {
      Target target = kiln::named_target(value.is_string() ? value.get<std::string>() : "", queries_);
      if (target.gpu.has_value() == has_gpu) return target;
    } catch (const UsageError&) {  // NOLINT(bugprone-empty-catch): the error below suits a file better.
    }
    throw InputError(fmt::format("\"{}\" is {}", key, value.dump()),
                     fmt::format("name one of the {} among {}", has_gpu ? "GPUs" : "CPUs", target_names()));
  }

  Target with_named_core(const std::string& key, const Target& target) {
    const json value = take(key, target.tune_cpu);
    Target result = with_core(target, value.is_string() ? value.get<std::string>() : "");
    if (result.tune_cpu == target.tune_cpu || queries_.has_known_core(result)) return result;
    throw InputError(fmt::format("\"{}\" is {}, which is no {} core that Kiln knows", key, value.dump(), target.name),
                     "spell it as Clang's -mtune does, as in cortex-a76 or gracemont, or leave it out");
  }

  void add_extensions(const std::string& key, Target& target) {
    std::map<std::string_view, Feature> possible;
    for (const FeatureFacts& facts : known_features()) {
      if (facts.extends && target.has(*facts.extends)) possible[facts.names] = facts.feature;
    }
    for (const json& name : take(key, json::array())) {
      const auto found = possible.find(name.is_string() ? name.get<std::string>() : "");
      if (found == possible.end()) {
        throw InputError(fmt::format("\"{}\" has {}, which is no extension of {}", key, name.dump(), target.name),
                         possible.empty()
                             ? "name a later \"cpu\""
                             : fmt::format("choose among {}", fmt::join(possible | std::views::keys, ", ")));
      }
      target.features.insert(found->second);
    }
  }

  MaliGeneration mali_generation(const std::string& key) {
    const std::map<json, MaliGeneration> known = {{"midgard", MaliGeneration::midgard},
                                                  {"bifrost", MaliGeneration::bifrost},
                                                  {"valhall", MaliGeneration::valhall}};
    const json value = take(key, "valhall");
    if (const auto found = known.find(value); found != known.end()) return found->second;
    throw InputError(fmt::format("\"{}\" is {}", key, value.dump()),
                     "choose midgard (T860), bifrost (G31, G52, G76) or valhall (G57, G610 and later)");
  }

  [[nodiscard]] bool has(const std::string& key) const { return object_.contains(key); }

  void finish() const {
    if (object_.empty()) return;
    throw InputError(
        fmt::format("\"{}\" does not belong here", object_.begin().key()),
        "the keys are version, cpu, features, core, cores, l1_bytes, l2_bytes, gpu, with a gpu compute_units, and with "
        "a Mali generation");
  }

 private:
  json take(const std::string& key, const json& fallback) {
    json value = object_.value(key, fallback);
    object_.erase(key);
    return value;
  }

  json object_;
  const HostQueries& queries_;
};

}  // namespace

Target read_target_file(std::string_view text, const HostQueries& queries) {
  constexpr int64_t kib = 1024;
  Reader reader(parse_flat_object(text), queries);
  if (const int64_t version = reader.number("version", 1, INT32_MAX, 1); version > format_version)
    throw InputError(fmt::format("it has version {}, but this Kiln reads up to {}", version, format_version),
                     "update Kiln");

  Target target = reader.with_named_core("core", reader.named_target("cpu", "host", false));
  reader.add_extensions("features", target);
  if (reader.has("cores")) target.cores = reader.number("cores", 1, kib, 1);
  target.l1_bytes = reader.number("l1_bytes", 4 * kib, kib * kib, target.l1_bytes);
  target.l2_bytes = reader.number("l2_bytes", 32 * kib, 256 * kib * kib, target.l2_bytes);
  if (reader.has("gpu")) {
    const Target family = reader.named_target("gpu", "", true);
    target.name = family.name;
    target.gpu = family.gpu;
    target.gpu->compute_units = reader.number("compute_units", 1, kib, target.gpu->compute_units);
    if (target.gpu->family == GpuFamily::mali) target.gpu->mali_generation = reader.mali_generation("mali_generation");
  }
  reader.finish();
  return target;
}

}  // namespace kiln
