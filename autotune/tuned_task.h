// One task while it is being tuned: its search and the records of its trials, however they are measured.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "autotune/context.h"
#include "autotune/search/improvements.h"
#include "autotune/search/search.h"
#include "autotune/tuning_report.h"

namespace kiln::autotune {

class TunedTask {
 public:
  struct Best {
    Choice choice;
    double ms = 0;
  };

  /// Takes up where the log leaves off.
  TunedTask(Task task, Context& context);
  TunedTask(const TunedTask&) = delete;
  TunedTask& operator=(const TunedTask&) = delete;

  /// Up to `count` candidates. The first ever is the default, and up to half are what helped the most similar tasks.
  std::vector<Proposal> propose(size_t count, const CostModel& model, std::span<const Improvement> improvements);
  void record(const Proposal& proposal, const Measurement& measurement);
  /// Has the search try the leaders of a similar task first.
  void imitate(const TunedTask& other, size_t count);
  /// Logs a leader's second timing, in turns with the default's. The one that wins by most becomes the best.
  void record_finalist(const Choice& choice, const Measurement& measurement, const Measurement& of_default);
  void give_up() { is_finished_ = true; }

  [[nodiscard]] const Task& task() const { return task_; }
  [[nodiscard]] const std::vector<Trial>& trials() const { return search_.trials(); }
  /// The few trials that beat the default by most, fastest first.
  [[nodiscard]] std::vector<Choice> finalists() const;
  /// Only those of this run, in order.
  [[nodiscard]] const std::vector<TuningReport::Trial>& history() const { return history_; }
  [[nodiscard]] size_t outdated_records() const { return outdated_records_; }
  /// The baseline and the best are empty until the default has been timed.
  [[nodiscard]] const std::optional<Best>& baseline() const { return baseline_; }
  [[nodiscard]] std::optional<Best> best() const;
  /// Whether no more can be learnt: the space is exhausted, or the default itself fails.
  [[nodiscard]] bool is_finished() const { return is_finished_; }

 protected:
  [[nodiscard]] Context& context() const { return context_; }

 private:
  void resume();
  void observe(const Trial& trial);
  [[nodiscard]] const Point& default_point();
  [[nodiscard]] Record blank_record(Record::Kind kind, const Point& point) const;

  Task task_;
  Context& context_;
  Search search_;
  std::optional<Point> default_point_;
  std::optional<Best> baseline_;
  std::optional<Best> winner_;  ///< Of the finalists.
  std::vector<TuningReport::Trial> history_;
  size_t outdated_records_ = 0;
  bool is_finished_ = false;
};

}  // namespace kiln::autotune
