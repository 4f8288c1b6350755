#include "autotune/client/connection.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "runtime/error.h"
#include "runtime/stopwatch.h"
#include "support/error.h"
#include "support/text.h"

namespace kiln::autotune {
namespace {

using runtime::Descriptor;

constexpr size_t most_noise_bytes = size_t{64} << 10;

InputError cannot_start() {
  return {"cannot start a runner: " + runtime::describe_errno(errno), "raise the limits on processes and files"};
}

/// The end to read from, and the end to write to.
std::pair<Descriptor, Descriptor> make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw cannot_start();
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

/// The last line of what a command printed is the likeliest to say what went wrong.
std::string quote_end_of(std::string_view noise) {
  constexpr size_t most_bytes = 100;
  noise = noise.substr(0, noise.find_last_not_of("\r\n") + 1);
  noise.remove_prefix(noise.rfind('\n') + 1);
  return noise.empty() ? "" : fmt::format(", after printing '{}'", printable(noise.substr(0, most_bytes)));
}

std::optional<int> wait_for(pid_t process, double seconds) {
  const runtime::Stopwatch stopwatch;
  int status = 0;
  while (waitpid(process, &status, WNOHANG) == 0) {
    if (stopwatch.seconds() > seconds) return std::nullopt;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return status;
}

}  // namespace

std::string shell_quoted(const std::string& word) {
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return quoted + "'";
}

Connection::Connection(const std::string& command, double patience_seconds)
    : process_(start(command)),
      channel_(process_.output.number(), process_.input.number(), patience_seconds),
      worker_(channel_) {}

Connection::Process Connection::start(const std::string& command) {
  std::signal(SIGPIPE, SIG_IGN);  // So that writing to a dead runner fails, and can be reported.
  auto [its_input, our_output] = make_pipe();
  auto [our_input, its_output] = make_pipe();
  fcntl(our_output.number(), F_SETFL, O_NONBLOCK);
  const pid_t id = fork();
  if (id < 0) throw cannot_start();
  if (id > 0) return {id, std::move(our_output), std::move(our_input)};

  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGPIPE, SIG_DFL);
  dup2(its_input.number(), STDIN_FILENO);
  dup2(its_output.number(), STDOUT_FILENO);
  execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
  _exit(EXIT_FAILURE);
}

int Connection::await_greeting(double patience_seconds) const {
  const Channel channel(process_.output.number(), -1, patience_seconds);
  std::string text;
  const auto read_until = [&](std::string_view ending) {
    do {
      if (text.size() > most_noise_bytes) throw ConnectionLost("it prints on and on without a greeting");
      char letter = 0;
      channel.read(std::as_writable_bytes(std::span(&letter, 1)));
      text += letter;
    } while (!text.ends_with(ending));
  };
  try {
    read_until(greeting);
    text.clear();
    read_until("\n");
  } catch (const ConnectionLost& loss) {
    throw ConnectionLost(loss.what() + quote_end_of(text));
  }
  if (text.ends_with("\r\n")) throw ConnectionLost("something alters its line endings, as a terminal does");
  return std::atoi(text.c_str());
}

std::string Connection::close() {
  if (process_.id == 0) return "";
  const pid_t id = std::exchange(process_.id, 0);
  process_.input = Descriptor();
  process_.output = Descriptor();
  constexpr double grace_seconds = 0.5;
  if (const std::optional<int> status = wait_for(id, grace_seconds)) {
    if (WIFSIGNALED(*status)) return fmt::format("the command ended with: {}", strsignal(WTERMSIG(*status)));
    return *status == 0 ? "" : fmt::format("the command's exit status was {}", WEXITSTATUS(*status));
  }
  kill(id, SIGTERM);  // First this, so that ssh can put the terminal back as it was.
  if (!wait_for(id, grace_seconds) && kill(id, SIGKILL) == 0) waitpid(id, nullptr, 0);
  return "";
}

}  // namespace kiln::autotune
