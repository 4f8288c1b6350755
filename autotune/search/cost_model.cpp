#include "autotune/search/cost_model.h"

#include <fmt/format.h>
#include <xgboost/c_api.h>

#include <utility>

namespace kiln::autotune {
namespace {

constexpr int trees = 120;
/// Bounds the time that training takes. Each ranking keeps an even share of its examples.
constexpr size_t most_examples = 8000;

constexpr auto parameters = std::to_array<std::pair<const char*, const char*>>({{"objective", "rank:pairwise"},
                                                                                {"tree_method", "hist"},
                                                                                {"max_bin", "64"},
                                                                                {"max_depth", "4"},
                                                                                {"eta", "0.15"},
                                                                                {"min_child_weight", "0.5"},
                                                                                {"colsample_bytree", "0.6"},
                                                                                {"seed", "1"},
                                                                                {"nthread", "1"},
                                                                                {"verbosity", "0"}});

void check(int status) {
  if (status != 0) fail_internally(std::string("XGBoost failed: ") + XGBGetLastError());
}

std::shared_ptr<void> make_matrix(std::span<const Features* const> rows) {
  std::vector<float> cells;
  for (const Features* row : rows) cells.insert(cells.end(), row->begin(), row->end());
  DMatrixHandle matrix = nullptr;
  check(XGDMatrixCreateFromMat_omp(cells.data(), rows.size(), rows.front()->size(),
                                   std::numeric_limits<float>::quiet_NaN(), &matrix, 1));
  return {matrix, XGDMatrixFree};
}

/// XGBoost takes an array as NumPy describes one.
template <typename Element>
std::string array_interface(std::span<const Element> values, std::string_view type) {
  return fmt::format(R"({{"data":[{},true],"shape":[{}],"typestr":"{}","version":3}})",
                     reinterpret_cast<uintptr_t>(values.data()), values.size(), type);
}

/// Null if there is nothing to compare.
std::shared_ptr<void> make_training_matrix(std::span<const Ranking> rankings) {
  size_t examples = 0;
  for (const Ranking& ranking : rankings) examples += ranking.size();
  const size_t step = examples / most_examples + 1;

  std::vector<const Features*> rows;
  std::vector<float> speeds;
  std::vector<uint32_t> sizes;
  for (const Ranking& ranking : rankings) {
    if (ranking.size() <= step) continue;
    sizes.push_back(0);
    for (size_t i = 0; i < ranking.size(); i += step, ++sizes.back()) {
      rows.push_back(&ranking[i].features);
      speeds.push_back(static_cast<float>(1 / std::max(ranking[i].ms, 1e-6)));
    }
  }
  if (rows.empty()) return nullptr;
  std::shared_ptr<void> matrix = make_matrix(rows);
  check(XGDMatrixSetInfoFromInterface(matrix.get(), "label", array_interface<float>(speeds, "<f4").c_str()));
  check(XGDMatrixSetInfoFromInterface(matrix.get(), "group", array_interface<uint32_t>(sizes, "<u4").c_str()));
  return matrix;
}

}  // namespace

std::vector<Ranking> rankings_of(std::span<const Record> records) {
  std::map<Key, Ranking> by_key;
  for (const Record& record : records) {
    if (record.kind == Record::Kind::trial && is_current(record.features))
      by_key[record.key].push_back(
          {record.features, record.ms > 0 ? record.ms : std::numeric_limits<double>::infinity()});
  }
  return transformed(by_key, [](auto& entry) { return std::move(entry.second); });
}

void CostModel::train(std::span<const Ranking> rankings) {
  booster_.reset();
  const std::shared_ptr<void> matrix = make_training_matrix(rankings);
  if (!matrix) return;
  DMatrixHandle data = matrix.get();
  BoosterHandle booster = nullptr;
  check(XGBoosterCreate(&data, 1, &booster));
  booster_ = {booster, XGBoosterFree};
  for (const auto& [name, value] : parameters) check(XGBoosterSetParam(booster, name, value));
  for (int tree = 0; tree < trees; ++tree) check(XGBoosterUpdateOneIter(booster, tree, data));
}

std::vector<float> CostModel::score(std::span<const Features* const> candidates) const {
  if (!booster_ || candidates.empty()) return std::vector<float>(candidates.size());
  bst_ulong count = 0;
  const float* scores = nullptr;
  check(XGBoosterPredict(booster_.get(), make_matrix(candidates).get(), 0, 0, 0, &count, &scores));
  return {scores, scores + count};
}

}  // namespace kiln::autotune
