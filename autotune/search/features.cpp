#include "autotune/search/features.h"

#include <algorithm>
#include <cmath>

#include "autotune/search/loop_profile.h"
#include "ops/implementations/tiling.h"

namespace kiln::autotune {
namespace {

using Memory = AccessProfile::Memory;

/// The first feature. It changes whenever the meaning or number of the others does.
constexpr float version = 2;

// A rough machine, which need only give the trees something to start from.
constexpr double issues_per_cycle = 2;
constexpr double latency_cycles = 4;
constexpr double l2_bytes_per_cycle = 32;
constexpr double l3_bytes_per_cycle = 16;
constexpr double memory_bytes_per_cycle = 4;
constexpr double task_cycles = 100;

/// Instructions, of one tile or summed over many.
struct Work {
  double elements = 0;
  double operations = 0;
  double loads = 0;
  double stores = 0;
  double tiles = 0;
  double cycles = 0;

  void add(const Work& more, double times) {
    elements += more.elements * times;
    operations += more.operations * times;
    loads += more.loads * times;
    stores += more.stores * times;
    tiles += more.tiles * times;
    cycles += more.cycles * times;
  }
};

/// The instructions that an access takes in a tile. Equal addresses count once, and a gather once for each lane.
double instructions(const StoreProfile& store, const AccessProfile& access, const TileVariant& tile) {
  double count = 1;
  for (size_t depth = 0; depth < store.loops.size(); ++depth) {
    const bool is_one_vector = store.loops[depth].kind == LoopKind::vectorized && access.strides[depth] == 1;
    if (access.strides[depth] != 0 && !is_one_vector) count *= real(tile.extents[depth]);
  }
  return count;
}

Work work_of(const StoreProfile& store, const TileVariant& tile) {
  Work work{.elements = 1, .tiles = 1};
  double statements = 1;
  for (size_t depth = 0; depth < store.loops.size(); ++depth) {
    work.elements *= real(tile.extents[depth]);
    if (store.loops[depth].kind != LoopKind::vectorized) statements *= real(tile.extents[depth]);
  }
  work.operations = statements * (store.accumulates ? 1 : store.arithmetic);
  for (const AccessProfile& load : store.loads) {
    if (load.memory != Memory::registers) work.loads += instructions(store, load, tile);
  }
  const double results = instructions(store, store.store, tile);
  if (store.store.memory != Memory::registers) work.stores = results;
  const double chain = store.accumulates ? latency_cycles * statements / results : 0;
  work.cycles = std::max({work.operations / issues_per_cycle, work.loads / issues_per_cycle, work.stores, chain}) +
                work.loads / (4 * issues_per_cycle) + 0.5;
  return work;
}

/// The product of the extents of the loops that `is_counted` accepts, given their depth.
double volume_of(const StoreProfile& store, const std::function<bool(size_t)>& is_counted) {
  double count = 1;
  for (size_t depth = 0; depth < store.loops.size(); ++depth)
    count *= is_counted(depth) ? real(store.loops[depth].extent) : 1;
  return count;
}

double volume_of(const StoreProfile& store, LoopKind kind) {
  return volume_of(store, [&](size_t depth) { return store.loops[depth].kind == kind; });
}

Work work_of(const StoreProfile& store) {
  const double iterations = volume_of(store, [&](size_t depth) { return !store.loops[depth].is_in_tile(); });
  Work total;
  for (const TileVariant& tile : store.tiles) total.add(work_of(store, tile), tile.share * iterations);
  return total;
}

/// One past the depth of the innermost loop that `is_wanted` accepts, or 0.
size_t depth_below(const StoreProfile& store, const std::function<bool(size_t)>& is_wanted) {
  size_t depth = store.loops.size();
  while (depth > 0 && !is_wanted(depth - 1)) --depth;
  return depth;
}

size_t depth_below(const StoreProfile& store, LoopKind kind) {
  return depth_below(store, [&](size_t depth) { return store.loops[depth].kind == kind; });
}

double stride_along(const StoreProfile& store, const AccessProfile& access, LoopKind kind) {
  const size_t below = depth_below(store, kind);
  return below == 0 ? 0 : access.strides[below - 1];
}

class Extractor {
 public:
  Extractor(std::span<const Stmt> nests, const Target& target, int64_t flops, std::optional<int64_t> most_tasks)
      : target_(target), kernels_(nests.size()), most_tasks_(most_tasks) {
    for (const Stmt& nest : nests) {
      NestProfile profile = profile_nest(nest);
      all_.prefetches += profile.prefetches;
      all_.shared_bytes = std::max(all_.shared_bytes, profile.shared_bytes);
      all_.double_buffers = all_.double_buffers || profile.double_buffers;
      std::ranges::move(profile.stores, std::back_inserter(all_.stores));
    }
    for (const StoreProfile& store : all_.stores) {
      const Work work = work_of(store);
      total_.add(work, 1);
      if (work.elements < hot_work_.elements) continue;
      hot_ = store;
      hot_work_ = work;
    }
    useful_elements_ = std::max(flops > 0 ? real(flops) / 2 : hot_work_.elements, 1.0);
  }

  Features run() && {
    describe_instructions();
    describe_tile();
    describe_memory();
    describe_parallelism();
    describe_work_groups();
    return std::move(features_);
  }

 private:
  /// Trees look only at order, but logarithms keep a log's digits where they matter.
  void add(double amount) { features_.push_back(static_cast<float>(std::log2(amount + 1e-6))); }

  /// Multiples of the vector operations in the definition, which are the same for every candidate.
  void add_relative(double amount) { add(amount * real(target_.gpu ? 1 : target_.lanes(float32)) / useful_elements_); }

  void describe_instructions() {
    for (const double amount : {total_.cycles, total_.operations, total_.loads, total_.stores, total_.tiles,
                                hot_work_.cycles, total_.cycles - hot_work_.cycles, all_.prefetches})
      add_relative(amount);
    add(real(hot_.divisions));
    add(static_cast<double>(kernels_));
  }

  void describe_tile() {
    TileVariant whole;
    for (const LoopProfile& loop : hot_.loops) whole.extents.push_back(loop.is_in_tile() ? loop.extent : 1);
    const Work work = work_of(hot_, whole);
    const double totals = instructions(hot_, hot_.store, whole);
    const double steps = work.operations / totals;
    double vectors = 0;
    for (const AccessProfile& load : hot_.loads) {
      if (is_vector(load)) vectors += instructions(hot_, load, whole) / steps;
    }
    const double lanes = volume_of(hot_, LoopKind::vectorized);
    const double registers = target_.gpu ? real(target_.gpu->thread_registers * target_.gpu->sub_group) / lanes
                                         : real(target_.vector_registers);
    for (const double amount : {lanes, totals, steps, vectors, totals / std::max(vectors, 1.0),
                                (totals + vectors) / registers, work.operations, work.loads / work.operations})
      add(amount);
    add(hot_work_.elements / hot_.trips(hot_.loops.size()));
    add(hot_work_.operations / (hot_work_.tiles * work.operations));
    add(work.operations * static_cast<double>(hot_.tiles.size()));

    const size_t inner = depth_below(hot_, LoopKind::serial);
    add(inner == 0 ? 1 : real(hot_.loops[inner - 1].extent));
    const size_t site = depth_of_tile();
    add(volume_of(hot_, [&](size_t depth) { return depth >= site && hot_.store.strides[depth] == 0; }));
  }

  void describe_memory() {
    const double l1 = real(target_.l1_bytes);
    const double l2 = real(target_.l2_bytes);
    for (const double bytes : {l1 / 2, l1, l2 / 4, l2 / 2, l2}) add(traffic(bytes) / total_.cycles);
    add(hot_.footprint(depth_of_tile()) / l1);
    add(hot_.footprint(depth_below(hot_, LoopKind::parallel)) / l2);

    // In a product, these are its two operands.
    for (const bool as_vector : {false, true}) {
      const auto sum = [&](const std::function<double(const AccessProfile&)>& amount) {
        double total = 0;
        for (const AccessProfile& load : hot_.loads) total += is_vector(load) == as_vector ? amount(load) : 0;
        return total;
      };
      const auto footprint = [&](size_t depth) {
        return sum([&](const AccessProfile& load) { return hot_.footprint(load, depth); });
      };
      add(footprint(depth_of_tile()) / l1);
      add(footprint(depth_below(hot_, LoopKind::parallel)) / l2);
      add_relative(footprint(0));
      for (const double bytes : {l1, l2 / 2}) {
        add(sum([&](const AccessProfile& load) { return hot_.traffic(load, bytes); }) / total_.cycles);
      }
    }
  }

  void describe_parallelism() {
    const double tasks = most_tasks_ ? real(*most_tasks_) : volume_of(hot_, LoopKind::parallel);
    const double workers = real(target_.gpu ? target_.gpu->compute_units : target_.threads());
    const double imbalance = std::ceil(tasks / workers) * workers / tasks;
    add(tasks / workers);
    add(imbalance);
    add(total_.cycles / tasks);
    const double waiting = traffic(real(target_.l1_bytes)) / l2_bytes_per_cycle / 4 +
                           traffic(real(target_.l2_bytes) / 2) / l3_bytes_per_cycle / 2;
    const double busy = (total_.cycles + waiting + tasks * task_cycles) * imbalance;
    add_relative(busy);

    // Weights come from memory, for each thread that needs them, and only a prefetch hides that.
    double cold = 0;
    for (const AccessProfile& load : hot_.loads) {
      if (load.memory != Memory::parameter || !is_vector(load)) continue;
      const double sharers = volume_of(
          hot_, [&](size_t depth) { return hot_.loops[depth].kind == LoopKind::parallel && load.strides[depth] == 0; });
      cold += hot_.footprint(load, 0) * std::min(sharers, workers) * imbalance / memory_bytes_per_cycle;
    }
    add(cold / busy);
    add_relative(std::max(busy, cold) + (all_.prefetches > 0 ? 0.25 : 0.75) * std::min(busy, cold));
  }

  void describe_work_groups() {
    const double threads = volume_of(hot_, LoopKind::threaded);
    add(threads);
    add(target_.gpu ? threads * volume_of(hot_, LoopKind::parallel) / real(target_.gpu->compute_units) : 0);
    add(all_.shared_bytes);
    add(all_.double_buffers ? 1 : 0);

    // Neighbouring threads that read far apart need a transaction each.
    double global_loads = 0;
    double scattered_loads = 0;
    for (const StoreProfile& store : all_.stores) {
      for (const AccessProfile& load : store.loads) {
        if (load.memory != Memory::parameter || !target_.gpu || store.tiles.empty()) continue;
        const double count = work_of(store).tiles * instructions(store, load, store.tiles.back());
        global_loads += count;
        if (stride_along(store, load, LoopKind::threaded) > volume_of(store, LoopKind::vectorized))
          scattered_loads += count;
      }
    }
    add_relative(global_loads);
    add_relative(scattered_loads);
  }

  [[nodiscard]] bool is_vector(const AccessProfile& access) const {
    return stride_along(hot_, access, LoopKind::vectorized) != 0;
  }

  /// Where the loops start that finish one tile of totals.
  [[nodiscard]] size_t depth_of_tile() const {
    return depth_below(hot_, [&](size_t depth) {
      const auto moves = [&](const AccessProfile& load) { return load.strides[depth] != 0; };
      return !hot_.loops[depth].is_in_tile() &&
             (hot_.loops[depth].kind != LoopKind::serial || !std::ranges::all_of(hot_.loads, moves));
    });
  }

  [[nodiscard]] double traffic(double cache_bytes) const {
    double bytes = 0;
    for (const StoreProfile& store : all_.stores) {
      bytes += store.traffic(store.store, cache_bytes);
      for (const AccessProfile& load : store.loads) bytes += store.traffic(load, cache_bytes);
    }
    return bytes;
  }

  const Target& target_;
  size_t kernels_;
  std::optional<int64_t> most_tasks_;
  NestProfile all_;
  StoreProfile hot_;  ///< The store that runs most often.
  Work hot_work_;
  Work total_;
  double useful_elements_;
  Features features_ = {version};
};

}  // namespace

Features features_of(std::span<const Stmt> nests, const Target& target, int64_t flops,
                     std::optional<int64_t> most_tasks) {
  Features features = Extractor(nests, target, flops, most_tasks).run();
  // A ratio of nothing to nothing, in a kernel that has no arithmetic.
  std::ranges::replace_if(features, [](float feature) { return !std::isfinite(feature); }, 0);
  return features;
}

bool is_current(const Features& features) {
  static const size_t count = features_of({}, Target(), 0).size();
  return features.size() == count && features.front() == version;
}

}  // namespace kiln::autotune
