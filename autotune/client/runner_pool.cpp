#include "autotune/client/runner_pool.h"

#include <fmt/format.h>

#include <condition_variable>
#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <numeric>
#include <thread>

#include "support/text.h"

namespace kiln::autotune {
namespace {

/// A warning, or a runner that has finished.
using News = std::variant<std::string, Runner*>;

/// From the runners' threads to the one that called.
class Mailbox {
 public:
  void post(News news) {
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(std::move(news));
    arrival_.notify_one();
  }

  /// Passes warnings on until a runner finishes.
  Runner* await_runner(const Warn& warn) {
    while (true) {
      const News news = take();
      if (std::holds_alternative<Runner*>(news)) return std::get<Runner*>(news);
      if (warn) warn(std::get<std::string>(news));
    }
  }

 private:
  News take() {
    std::unique_lock lock(mutex_);
    arrival_.wait(lock, [&] { return !waiting_.empty(); });
    News news = std::move(waiting_.front());
    waiting_.pop_front();
    return news;
  }

  std::mutex mutex_;
  std::condition_variable arrival_;
  std::deque<News> waiting_;
};

/// One experiment on a thread of its own.
struct Job {
  size_t index;
  std::future<std::vector<Measurement>> result;
  std::jthread thread;
};

Job start_job(Runner& runner, const Experiment& experiment, size_t index, Mailbox& mailbox) {
  runner.set_warn([&mailbox](const std::string& line) { mailbox.post(line); });
  std::packaged_task task([&runner, &experiment] { return runner.measure(experiment); });
  Job job{index, task.get_future()};
  job.thread = std::jthread([task = std::move(task), &runner, &mailbox]() mutable {
    task();
    mailbox.post(&runner);
  });
  return job;
}

}  // namespace

RunnerPool::RunnerPool(const std::vector<std::string>& commands, RunnerOptions options) : options_(std::move(options)) {
  for (const std::string& command : commands.empty() ? std::vector{local_worker_command()} : commands) {
    const Runner& added = *runners_.emplace_back(std::make_unique<Runner>(command, options_));
    const Runner& first = *runners_.front();
    if (added.machine().is_like(first.machine())) continue;
    throw InputError(
        fmt::format(R"(the runners' devices differ: "{}" has {}, but "{}" has {})", printable(first.command()),
                    first.machine().name(), printable(added.command()), added.machine().name()),
        "tune for each kind of device by itself; they may share a log");
  }
  machine_ = runners_.front()->machine();
}

void RunnerPool::measure(std::span<const Experiment> experiments, const Receiver& receive) {
  std::deque<size_t> waiting(experiments.size());
  std::iota(waiting.begin(), waiting.end(), 0);
  Mailbox mailbox;
  std::map<Runner*, Job> jobs;
  bool goes_on = true;
  while (true) {
    for (const std::unique_ptr<Runner>& runner : runners_) {
      if (!goes_on || waiting.empty() || jobs.contains(runner.get())) continue;
      jobs.emplace(runner.get(), start_job(*runner, experiments[waiting.front()], waiting.front(), mailbox));
      waiting.pop_front();
    }
    if (jobs.empty()) return;

    Runner* const finished = mailbox.await_runner(options_.warn);
    Job job = std::move(jobs.extract(finished).mapped());
    try {
      goes_on &= receive(job.index, job.result.get());
    } catch (const RunnerLost& loss) {
      if (runners_.size() == 1) throw;
      const std::string message = loss.what();
      if (options_.warn) options_.warn(message.substr(0, message.find('\n')) + "; the others take its work");
      std::erase_if(runners_, [&](const std::unique_ptr<Runner>& runner) { return runner.get() == finished; });
      waiting.push_front(job.index);
    }
  }
}

std::vector<Measurement> RunnerPool::measure(const Experiment& experiment) {
  std::vector<Measurement> result;
  measure({&experiment, 1}, [&](size_t /*index*/, std::vector<Measurement> measurements) {
    result = std::move(measurements);
    return true;
  });
  return result;
}

}  // namespace kiln::autotune
