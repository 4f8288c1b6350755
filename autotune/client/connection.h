#pragma once

#include <sys/types.h>

#include <string>

#include "autotune/worker/channel.h"
#include "autotune/worker/endpoint.h"
#include "runtime/descriptor.h"

namespace kiln::autotune {

/// One word of a shell command, whatever it holds.
std::string shell_quoted(const std::string& word);

/// A shell command that leads to a worker, with pipes to its standard input and output. It shares standard error and
/// the terminal, so that ssh can explain itself and ask for a password. It ignores Ctrl-C, which would look like a
/// fault, and ends when its input closes.
class Connection {
 public:
  Connection(const std::string& command, double patience_seconds);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { close(); }

  /// Skips whatever comes before the worker's greeting, and returns the version in it. Throws `ConnectionLost`.
  [[nodiscard]] int await_greeting(double patience_seconds) const;

  [[nodiscard]] Endpoint& worker() { return worker_; }

  /// Ends the command. If it failed by itself, returns a clause that says how.
  std::string close();

 private:
  struct Process {
    pid_t id = 0;
    runtime::Descriptor input;
    runtime::Descriptor output;
  };

  static Process start(const std::string& command);

  Process process_;
  Channel channel_;
  Endpoint worker_;
};

}  // namespace kiln::autotune
