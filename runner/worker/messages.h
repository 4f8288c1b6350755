// What a client and a worker say to each other. A message is its kind and then one structure, and each request gets
// one reply. Any change here, or to a structure that is tied here, needs a new `protocol_version`.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "runner/bench_result.h"
#include "runner/tensor.h"
#include "runner/worker/experiment.h"
#include "runner/worker/machine.h"

namespace kiln::runner {

enum class RequestKind : uint8_t { describe, measure, run, bench };

enum class ReplyKind : uint8_t {
  answer,    ///< The request's `Answer`.
  error,     ///< A cause and a remedy, as text.
  casualty,  ///< A `Casualty`.
};

struct DescribeRequest {
  static constexpr RequestKind kind = RequestKind::describe;
  using Answer = Machine;

  abi::Device api{};
  std::string device;
};

struct MeasureRequest {
  static constexpr RequestKind kind = RequestKind::measure;
  using Answer = std::vector<Measurement>;

  Experiment experiment;
  std::string device;
};

struct RunRequest {
  static constexpr RequestKind kind = RequestKind::run;
  using Answer = std::vector<Tensor>;

  Image image;
  std::vector<Tensor> inputs;  ///< From `match_inputs`.
  int threads = 0;
  std::string device;
  uint64_t memory_limit = 0;
};

struct BenchRequest {
  static constexpr RequestKind kind = RequestKind::bench;
  using Answer = BenchResult;

  RunRequest run;
  double seconds = 0;
  bool profile = false;
};

/// A module went wrong in a way that may have spoilt its process. The worker goes on with a new one, which knows no
/// images.
struct Casualty {
  static constexpr int32_t reference = -1;
  static constexpr int32_t nobody = -2;

  int32_t subject = nobody;  ///< A candidate's index, or one of those.
  Outcome outcome{};
  std::string detail;
};

inline auto fields(DescribeRequest& it) { return std::tie(it.api, it.device); }
inline auto fields(MeasureRequest& it) { return std::tie(it.experiment, it.device); }
inline auto fields(RunRequest& it) { return std::tie(it.image, it.inputs, it.threads, it.device, it.memory_limit); }
inline auto fields(BenchRequest& it) { return std::tie(it.run, it.seconds, it.profile); }
inline auto fields(Casualty& it) { return std::tie(it.subject, it.outcome, it.detail); }
inline auto fields(Tensor& it) { return std::tie(it.type, it.shape, it.bytes); }
inline auto fields(Candidate& it) { return std::tie(it.image, it.timed_steps); }
inline auto fields(Profile& it) { return std::tie(it.step_ms, it.peak_gflops); }

inline auto fields(Machine& it) {
  return std::tie(it.cpu, it.gpu, it.architecture, it.cpu_features, it.caches.l1_data_bytes, it.caches.l2_bytes,
                  it.cores);
}

inline auto fields(Experiment& it) {
  return std::tie(it.candidates, it.reference, it.tolerance, it.inputs, it.threads, it.rounds, it.seconds,
                  it.hopeless_ms, it.timeout_seconds, it.profile);
}

inline auto fields(Measurement& it) {
  return std::tie(it.outcome, it.detail, it.median_ms, it.round_ms, it.step_ms, it.peak_gflops);
}

inline auto fields(BenchResult& it) {
  return std::tie(it.threads, it.runs, it.median_ms, it.min_ms, it.p90_ms, it.gpu, it.profile);
}

}  // namespace kiln::runner

namespace kiln::runtime {

/// Only what a bench's result shows.
inline auto fields(GpuInfo& it) { return std::tie(it.api, it.index, it.name, it.is_gpu); }

}  // namespace kiln::runtime
