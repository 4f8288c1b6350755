#include "runner/worker/service.h"

#include <exception>
#include <iostream>
#include <memory>
#include <new>
#include <string>

#include "runner/bench.h"
#include "runner/exit_status.h"
#include "runner/run.h"
#include "runner/worker/encoding.h"
#include "runner/worker/laboratory.h"
#include "runner/worker/messages.h"

namespace kiln::runner {
namespace {

std::shared_ptr<const runtime::Model> load(const RunRequest& request) {
  return runtime::Model::load_from_memory(request.image->data(), request.image->size(), request.device);
}

class Service {
 public:
  Service(const Channel& channel, Watch& watch) : in_(channel), out_(channel), watch_(watch), laboratory_(watch) {}

  /// Returns false after a casualty.
  bool serve_next() {
    switch (in_.read<RequestKind>()) {
      case RequestKind::describe: return reply_to<DescribeRequest>();
      case RequestKind::measure: return reply_to<MeasureRequest>();
      case RequestKind::run: return reply_to<RunRequest>();
      case RequestKind::bench: return reply_to<BenchRequest>();
    }
    throw ConnectionLost("a request of an unknown kind arrived");
  }

 private:
  template <typename Request>
  bool reply_to() {
    const auto request = in_.read_last<Request>();
    watch_.begin_request();
    try {
      reply(ReplyKind::answer, answer(request));
    } catch (const Casualty& casualty) {
      reply(ReplyKind::casualty, casualty);
      return false;
    } catch (const ConnectionLost&) {
      throw;
    } catch (const std::bad_alloc&) {
      reply(ReplyKind::error, std::string("out of memory\n  free some memory, or use a smaller model or input"));
    } catch (const std::exception& error) {
      reply(ReplyKind::error, std::string(error.what()));
    }
    return true;
  }

  template <typename Body>
  void reply(ReplyKind kind, const Body& body) {
    watch_.end_request();
    out_.send(kind, body);
  }

  static Machine answer(const DescribeRequest& request) { return describe_machine(request.api, request.device); }

  std::vector<Measurement> answer(const MeasureRequest& request) {
    return laboratory_.measure(request.experiment, request.device);
  }

  static std::vector<Tensor> answer(const RunRequest& request) {
    return evaluate(load(request), request.inputs, request.threads, request.memory_limit);
  }

  static BenchResult answer(const BenchRequest& request) {
    const RunRequest& run = request.run;
    return time_model(load(run), run.inputs, run.threads,
                      {.seconds = request.seconds, .profile = request.profile, .memory_limit = run.memory_limit});
  }

  Decoder in_;
  Encoder out_;
  Watch& watch_;
  Laboratory laboratory_;
};

}  // namespace

int serve(const Channel& channel, Watch& watch) noexcept {
  try {
    // Never destroyed: after a casualty a driver might not return, and the process is about to end anyway.
    auto* const service = new Service(channel, watch);
    while (service->serve_next()) {
    }
    return exit_for_replacement;
  } catch (const ConnectionClosed&) {
    return exit_success;
  } catch (const std::exception& error) {
    std::cerr << "error: the worker cannot read a request: " << error.what() << '\n';
    return exit_bad_input;
  }
}

}  // namespace kiln::runner
