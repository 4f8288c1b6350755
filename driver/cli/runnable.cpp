#include "driver/cli/runnable.h"

#include <utility>

#include "runtime/loader.h"
#include "runtime/model.h"

namespace kiln::cli {
namespace {

using Tensors = std::vector<runner::Tensor>;

class Local : public Runnable {
 public:
  Local(runtime::Mapping image, int threads, const std::string& device)
      : model_(std::make_shared<const runtime::Model>(std::move(image), device)), threads_(threads) {}

  [[nodiscard]] const runtime::Plan& plan() const override { return model_->plan(); }

  Tensors evaluate(Tensors inputs, const runner::RunOptions& options) override {
    return runner::evaluate(model_, inputs, threads_, options.memory_limit);
  }

  runner::BenchResult time(Tensors inputs, const runner::BenchOptions& options) override {
    return runner::time_model(model_, inputs, threads_, options);
  }

 private:
  std::shared_ptr<const runtime::Model> model_;
  int threads_;
};

class Remote : public Runnable {
 public:
  Remote(runtime::Mapping image, int threads, std::string device, std::unique_ptr<autotune::Runner> runner)
      : image_(std::move(image)),
        plan_(runtime::read_plan(image_)),
        threads_(threads),
        device_(std::move(device)),
        runner_(std::move(runner)) {}

  [[nodiscard]] const runtime::Plan& plan() const override { return plan_; }

  Tensors evaluate(Tensors inputs, const runner::RunOptions& options) override {
    return runner_->run(request(std::move(inputs), options.memory_limit));
  }

  runner::BenchResult time(Tensors inputs, const runner::BenchOptions& options) override {
    return runner_->bench({request(std::move(inputs), options.memory_limit), options.seconds, options.needs_profile()});
  }

 private:
  [[nodiscard]] runner::RunRequest request(Tensors inputs, uint64_t memory_limit) const {
    return {std::make_shared<const std::vector<std::byte>>(image_.data(), image_.data() + image_.size()),
            std::move(inputs), threads_, device_, memory_limit};
  }

  runtime::Mapping image_;
  runtime::Plan plan_;
  int threads_;
  std::string device_;
  std::unique_ptr<autotune::Runner> runner_;
};

}  // namespace

std::unique_ptr<Runnable> make_runnable(runtime::Mapping image, int threads, const std::string& device,
                                        std::unique_ptr<autotune::Runner> remote) {
  if (!remote) return std::make_unique<Local>(std::move(image), threads, device);
  return std::make_unique<Remote>(std::move(image), threads, device, std::move(remote));
}

}  // namespace kiln::cli
