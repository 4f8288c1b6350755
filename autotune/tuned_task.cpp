#include "autotune/tuned_task.h"

#include <fmt/format.h>

#include <cmath>
#include <iterator>
#include <ranges>

#include "autotune/log/history.h"

namespace kiln::autotune {
namespace {

constexpr size_t most_borrowed = 16;
constexpr size_t most_finalists = 4;
constexpr double never = std::numeric_limits<double>::infinity();

}  // namespace

TunedTask::TunedTask(Task task, Context& context)
    : task_(std::move(task)),
      context_(context),
      // Concurrent runs, and a resumed one, should not retrace the same path.
      search_(task_.space, [this](const Choice& choice) { return task_.examine(choice); }, std::random_device()()) {
  resume();
}

void TunedTask::resume() {
  std::vector<Record> records = records_of(task_, context_.own);
  std::erase_if(records, [](const Record& record) { return !was_run(record.outcome); });
  std::set<Choice> failed;
  for (const Record& record : records) {
    if (!has_time(record.outcome)) failed.insert(record.choice);
  }
  // A failure of the default may have been the machine's, so it is tried again.
  std::erase_if(failed, [&](const Choice& choice) { return choice == task_.space.default_choice(); });
  std::erase_if(records, [&](const Record& record) {
    return record.kind != Record::Kind::trial || (!has_time(record.outcome) && !failed.contains(record.choice));
  });

  const auto ms_of = [&](const Record& record) { return failed.contains(record.choice) ? never : record.ms; };
  const auto is_outdated = [&](const Record& record) {
    const OrRefusal<Point> point = task_.examine_logged(record.choice);
    return !std::holds_alternative<Point>(point) || std::get<Point>(point).loops != record.loops;
  };
  // To examine a long log takes many seconds. If the leaders and the default hold, the rest only steer the search.
  std::vector<Record> sorted = records;
  std::ranges::sort(sorted, {}, ms_of);
  bool are_current = true;
  for (size_t place = 0; place < sorted.size(); ++place) {
    const Record& record = sorted[place];
    const bool matters = place < 2 * most_finalists || record.choice == task_.space.default_choice();
    are_current = are_current && !task_.space.objection(record.choice) && !(matters && is_outdated(record));
  }
  if (!are_current) {
    // Their times no longer count, but the best of them are the first to be tried. A failure is never tried again.
    outdated_records_ =
        std::erase_if(records, [&](const Record& each) { return !failed.contains(each.choice) && is_outdated(each); });
    for (const Record& leader : sorted | std::views::take(2 * most_finalists) | std::views::reverse)
      search_.suggest(leader.choice);
  }
  for (const Record& record : records) {
    if (task_.space.objection(record.choice)) continue;
    const OrRefusal<Point> today = failed.contains(record.choice) ? task_.examine_logged(record.choice) : Refusal{};
    if (const auto* point = std::get_if<Point>(&today)) search_.exclude(*point);
    observe({{task_.space.nearest(record.choice), record.features, record.loops}, ms_of(record)});
  }
}

void TunedTask::observe(const Trial& trial) {
  search_.observe(trial);
  if (trial.point.choice != task_.space.default_choice()) return;
  if (std::isfinite(trial.ms)) {
    baseline_ = {trial.point.choice, trial.ms};
  } else {
    is_finished_ = true;
  }
}

const Point& TunedTask::default_point() {
  if (!default_point_) default_point_ = std::get<Point>(task_.examine(task_.space.default_choice()));
  return *default_point_;
}

std::vector<Proposal> TunedTask::propose(size_t count, const CostModel& model,
                                         std::span<const Improvement> improvements) {
  std::vector<Proposal> proposals;
  if (!baseline_) {
    // The default bypasses the search, which would skip it if other knobs had given the same loops.
    proposals.push_back({default_point()});
    search_.exclude(default_point());
  } else {
    std::vector<Choice> changes = changes_for(default_point(), improvements);
    changes.resize(std::min(changes.size(), most_borrowed));
    std::erase_if(changes, [&](const Choice& change) { return !search_.is_untried(change); });
    for (const Choice& change :
         changes | std::views::take(ceil_divide(static_cast<int64_t>(count), 2)) | std::views::reverse)
      search_.suggest(change);
  }
  std::ranges::move(search_.propose(count - proposals.size(), model), std::back_inserter(proposals));
  is_finished_ = proposals.empty();
  return proposals;
}

Record TunedTask::blank_record(Record::Kind kind, const Point& point) const {
  return {.kind = kind,
          .key = context_.key(task_.key),
          .description = task_.description,
          .choice = point.choice,
          .loops = point.loops};
}

void TunedTask::record(const Proposal& proposal, const Measurement& measurement) {
  Record record = blank_record(Record::Kind::trial, proposal.point);
  record.ms = measurement.has_time() ? measurement.median_ms : 0;
  record.features = proposal.point.features;
  history_.push_back({measurement.outcome, record.ms, proposal.predicted});
  observe({proposal.point, measurement.has_time() ? record.ms : never});
  context_.append(std::move(record), measurement);
  winner_.reset();
  if (!measurement.has_time() && measurement.outcome != Outcome::spilled) {
    context_.note(fmt::format("{}: {} with {}: {}", task_.description, name_of(measurement.outcome),
                              describe(proposal.point.choice), measurement.detail));
  }
}

void TunedTask::imitate(const TunedTask& other, size_t count) {
  const std::vector<const Trial*> leaders = other.search_.leaders(count);
  for (const Trial* leader : leaders | std::views::reverse) search_.suggest(leader->point.choice);
}

std::vector<Choice> TunedTask::finalists() const {
  std::vector<Choice> choices;
  for (const Trial* leader : search_.leaders(most_finalists)) {
    if (baseline_ && leader->ms < baseline_->ms) choices.push_back(leader->point.choice);
  }
  return choices;
}

void TunedTask::record_finalist(const Choice& choice, const Measurement& measurement, const Measurement& of_default) {
  if (!winner_) winner_ = baseline_;
  if (!of_default.has_time()) return;
  const Comparison comparison = compare(measurement, of_default);
  Record record = blank_record(Record::Kind::finalist, std::get<Point>(task_.examine(choice)));
  if (measurement.has_time()) {
    record.default_ms = of_default.median_ms;
    record.ms = of_default.median_ms * comparison.ratio;
  }
  context_.append(std::move(record), measurement);
  const double ms = baseline_->ms * comparison.ratio;
  if (comparison.wins && ms < winner_->ms) winner_ = {choice, ms};
}

std::optional<TunedTask::Best> TunedTask::best() const {
  if (!baseline_ || winner_) return winner_;
  const Trial& leader = *search_.leaders(1).front();
  return Best{leader.point.choice, leader.ms};
}

}  // namespace kiln::autotune
