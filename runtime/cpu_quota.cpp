// The share of the processors that control groups give the process, as `docker run --cpus` and systemd set it.
#include <algorithm>
#include <limits>

#include "runtime/cpu.h"
#include "runtime/system_file.h"

namespace kiln::runtime {
namespace {

constexpr int64_t unlimited = std::numeric_limits<int>::max();

/// Rounds down, because a group that overdraws is stopped until its period ends, in the middle of a frame.
int64_t whole_cores(int64_t quota, int64_t period) {
  return quota > 0 && period > 0 ? std::max<int64_t>(quota / period, 1) : unlimited;
}

int64_t version_1_quota(const std::string& group) {
  return whole_cores(leading_number(system_file(group + "/cpu.cfs_quota_us")),
                     leading_number(system_file(group + "/cpu.cfs_period_us")));
}

int64_t version_2_quota(const std::string& group) {
  const std::string text = system_file(group + "/cpu.max");  // "150000 100000" or "max 100000".
  return whole_cores(leading_number(text), leading_number(text.substr(text.find(' ') + 1)));
}

/// Every ancestor limits a group. In a container the path may be the host's, of which only the top is mounted.
int64_t least_quota(const std::string& mount, std::string path, int64_t (*quota)(const std::string&)) {
  int64_t least = quota(mount + path);
  for (size_t slash = path.rfind('/'); slash != std::string::npos; slash = path.rfind('/')) {
    path.resize(slash);
    least = std::min(least, quota(mount + path));
  }
  return least;
}

}  // namespace

int cores_in_quota(const std::string& root) {
  const std::string groups = system_file(root + "/proc/self/cgroup");
  int64_t least = unlimited;
  for (size_t start = 0, end = 0; (end = groups.find('\n', start)) != std::string::npos; start = end + 1) {
    const std::string line = groups.substr(start, end - start);  // "4:cpu,cpuacct:/path" or "0::/path".
    const size_t first = line.find(':') + 1;
    const size_t second = line.find(':', first);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first, second - first);
    const std::string path = line.substr(second + 1);
    if (controllers.empty()) {
      least = std::min(least, least_quota(root + "/sys/fs/cgroup", path, version_2_quota));
    } else if (("," + controllers + ",").find(",cpu,") != std::string::npos) {
      least = std::min(least, least_quota(root + "/sys/fs/cgroup/cpu", path, version_1_quota));
    }
  }
  return static_cast<int>(least);
}

}  // namespace kiln::runtime
