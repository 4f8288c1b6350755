#include "autotune/runner.h"

#include <fmt/core.h>

#include <chrono>
#include <filesystem>
#include <numeric>
#include <thread>

#include "autotune/connection.h"
#include "runner/text.h"

namespace kiln::autotune {
namespace {

using runner::Casualty;
using runner::ConnectionLost;
using runner::Measurement;

std::string shell_quoted(const std::string& word) {
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return quoted + "'";
}

/// From a message whose remedy is on an indented line.
InputError error_from(const std::string& message) {
  const size_t split = message.find("\n  ");
  if (split == std::string::npos) return {message, "this is a bug in Kiln: please report it"};
  return {message.substr(0, split), message.substr(split + 3)};
}

}  // namespace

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

std::vector<Measurement> Runner::measure(const runner::Experiment& experiment) {
  std::vector<Measurement> measurements(experiment.candidates.size());
  runner::MeasureRequest request{experiment, options_.device};
  std::vector<size_t> standing(measurements.size());  // The first index of each candidate that is still in the request.
  std::iota(standing.begin(), standing.end(), 0);

  while (!standing.empty()) {
    auto reply = ask(request);
    const Casualty* const casualty = std::get_if<Casualty>(&reply);
    if (casualty == nullptr) {
      for (size_t index = 0; index < standing.size(); ++index) measurements[standing[index]] = get<0>(reply).at(index);
      break;
    }
    if (casualty->subject < 0) {
      const std::string detail =
          fmt::format("the reference failed ({}): {}", name_of(casualty->outcome), casualty->detail);
      for (const size_t index : standing) measurements[index] = {runner::Outcome::refused, detail};
      break;
    }
    measurements[standing.at(casualty->subject)] = {casualty->outcome, casualty->detail};
    standing.erase(standing.begin() + casualty->subject);
    request.experiment.candidates.erase(request.experiment.candidates.begin() + casualty->subject);
  }
  return measurements;
}

std::vector<runner::Tensor> Runner::run(const runner::RunRequest& request) { return answer_in(ask(request)); }

runner::BenchResult Runner::bench(const runner::BenchRequest& request) { return answer_in(ask(request)); }

runner::Machine Runner::connect() {
  connection_ = std::make_unique<Connection>(command_, options_.patience_seconds);
  const int version = connection_->await_greeting(3 * options_.patience_seconds);
  if (version != runner::protocol_version) {
    throw InputError(fmt::format("{}: its worker speaks protocol version {}, and this Kiln speaks version {}", label(),
                                 version, runner::protocol_version),
                     "install the kiln-run that came with this kiln");
  }
  return answer_in(ask_once(runner::DescribeRequest{options_.api, options_.device}));
}

void Runner::reconnect() {
  const runner::Machine found = connect();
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

template <typename Request>
Runner::Reply<Request> Runner::ask_once(const Request& request) {
  connection_->out().send(Request::kind, request);
  runner::Decoder& in = connection_->in();
  switch (in.read<runner::ReplyKind>()) {
    case runner::ReplyKind::answer: return in.read_last<typename Request::Answer>();
    case runner::ReplyKind::error: throw error_from(in.read_last<std::string>()).within(label());
    case runner::ReplyKind::casualty: connection_->out().forget_images(); return in.read_last<Casualty>();
  }
  throw ConnectionLost("a reply of an unknown kind arrived");
}

/// No request changes anything, so any may be sent again.
template <typename Request>
Runner::Reply<Request> Runner::ask(const Request& request) {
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
Answer Runner::answer_in(std::variant<Answer, Casualty> reply) const {
  if (const Casualty* const casualty = std::get_if<Casualty>(&reply)) {
    throw InputError(fmt::format("{}: the worker's process crashed: {}", label(), casualty->detail),
                     "check its memory and its GPU's driver; if they are sound, report this as a bug in Kiln");
  }
  return std::get<Answer>(std::move(reply));
}

std::string Runner::label() const { return fmt::format("runner \"{}\"", runner::printable(command_)); }

}  // namespace kiln::autotune
