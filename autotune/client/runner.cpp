#include "autotune/client/runner.h"

#include <fmt/format.h>

#include <chrono>
#include <numeric>
#include <thread>

#include "autotune/client/connection.h"
#include "support/text.h"

namespace kiln::autotune {

std::string local_worker_command(const std::filesystem::path& fallback) {
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe");
  const std::filesystem::path beside = self.parent_path() / "kiln-run";
  return shell_quoted(std::filesystem::exists(beside) ? beside : (fallback.empty() ? self : fallback)) + " worker";
}

Runner::Runner(std::string command, RunnerOptions options)
    : command_(std::move(command)), options_(std::move(options)) {
  try {
    machine_ = connect();
  } catch (const ConnectionLost& loss) {
    throw InputError(fmt::format("{}: no worker answered: {}", label(), disconnect(loss.what())),
                     "give a command that starts `kiln-run worker` without a terminal, such as "
                     "\"ssh board /usr/local/bin/kiln-run worker\"");
  }
}

Runner::~Runner() = default;

std::vector<Measurement> Runner::measure(const Experiment& experiment) {
  std::vector<Measurement> measurements(experiment.candidates.size());
  MeasureRequest request{experiment, options_.device};
  std::vector<size_t> standing(measurements.size());  // The first index of each candidate that is still in the request.
  std::iota(standing.begin(), standing.end(), 0);

  while (!standing.empty()) {
    auto reply = ask(request);
    const Failure* const failure = std::get_if<Failure>(&reply);
    if (failure == nullptr) {
      for (size_t index = 0; index < standing.size(); ++index)
        measurements[standing[index]] = std::get<MeasureRequest::Answer>(reply).at(index);
      break;
    }
    if (failure->subject < 0) {
      const std::string detail =
          fmt::format("the reference failed ({}): {}", name_of(failure->outcome), failure->detail);
      for (const size_t index : standing) measurements[index] = {Outcome::refused, detail};
      break;
    }
    measurements[standing.at(failure->subject)] = {failure->outcome, failure->detail};
    standing.erase(standing.begin() + failure->subject);
    request.experiment.candidates.erase(request.experiment.candidates.begin() + failure->subject);
  }
  return measurements;
}

std::vector<HostTensor> Runner::run(const RunRequest& request) { return answer_in<RunRequest::Answer>(ask(request)); }

BenchResult Runner::bench(const BenchRequest& request) { return answer_in<BenchResult>(ask(request)); }

Machine Runner::connect() {
  connection_ = std::make_unique<Connection>(command_, options_.patience_seconds);
  const int version = connection_->await_greeting(3 * options_.patience_seconds);
  if (version != protocol_version) {
    throw InputError(fmt::format("{}: its worker speaks protocol version {}, and this Kiln speaks version {}", label(),
                                 version, protocol_version),
                     "install the kiln-run that came with this kiln");
  }
  return answer_in<Machine>(ask_once(DescribeRequest{options_.api, options_.device}));
}

void Runner::reconnect() {
  const Machine found = connect();
  if (found.is_like(machine_)) return;
  connection_.reset();
  throw RunnerLost(fmt::format("{}: it led to {}, and now leads to {}", label(), machine_.name(), found.name()),
                   "give a command that always reaches the same kind of machine");
}

/// Returns the reason, with whatever the command's end adds to it.
std::string Runner::disconnect(const std::string& reason) {
  const std::string end = std::exchange(connection_, nullptr)->close();
  return end.empty() ? reason : fmt::format("{} ({})", reason, end);
}

Reply Runner::ask_once(const Request& request) {
  Endpoint& worker = connection_->worker();
  worker.send_request(request);
  Reply reply = worker.receive_reply();
  if (const auto* error = std::get_if<ErrorReply>(&reply)) throw InputError(error->message).within(label());
  if (std::holds_alternative<Failure>(reply)) worker.forget_images();
  return reply;
}

/// No request changes anything, so any may be sent again.
Reply Runner::ask(const Request& request) {
  for (size_t retries = 0;; ++retries) {
    try {
      if (!connection_) reconnect();
      return ask_once(request);
    } catch (const ConnectionLost& loss) {
      const std::string reason = disconnect(loss.what());
      if (retries == options_.retry_seconds.size()) {
        throw RunnerLost(fmt::format("{}: still lost after {} attempts to reconnect: {}", label(), retries, reason),
                         "check the board and its connection, and then run the same command again");
      }
      const double pause = options_.retry_seconds[retries];
      const std::string when = pause > 0 ? fmt::format(" in {:g} s", pause) : "";
      if (options_.warn) options_.warn(fmt::format("{}: {}; reconnecting{}", label(), reason, when));
      std::this_thread::sleep_for(std::chrono::duration<double>(pause));
    }
  }
}

template <typename Answer>
Answer Runner::answer_in(Reply reply) const {
  if (const Failure* const failure = std::get_if<Failure>(&reply)) {
    throw InputError(fmt::format("{}: the worker's process crashed: {}", label(), failure->detail),
                     "check its memory and its GPU's driver; if they are sound, report this as a bug in Kiln");
  }
  return std::get<Answer>(std::move(reply));
}

std::string Runner::label() const { return fmt::format("runner \"{}\"", printable(command_)); }

}  // namespace kiln::autotune
