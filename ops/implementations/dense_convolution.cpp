#include "ops/implementations/dense_convolution.h"

#include <algorithm>

#include "ops/indexing.h"

namespace kiln {
namespace {

class DenseConvolution {
 public:
  DenseConvolution(const Problem& problem, bool is_flat)
      : problem_(problem),
        convolution_(std::get<Convolution>(problem.primitive.kind)),
        input_(problem.primitive.operands[0]),
        weights_(problem.primitive.operands[1]),
        image_(output_extents(convolution_.window)),
        pixels_(is_flat ? Shape{volume(image_)} : image_),
        is_flat_(is_flat) {
    size_.type = input_.type();
    size_.rows = pixels_.back().range().max;
    size_.lines = pixels_.size() > 1 ? pixels_[pixels_.size() - 2].range().max : 1;
    size_.batches = input_.capacity(0) * convolution_.groups * volume(pixels_).range().max / (size_.lines * size_.rows);
    size_.columns = weights_.capacity(0) / convolution_.groups;
    size_.taps = volume(tap_extents(convolution_.window)).range().max;
    size_.depth = weights_.capacity(1);
    size_.depth_block = problem.input_channel_block;
    if (!problem.is_one_line) return;
    size_.is_part_of_task = true;
    size_.batches = convolution_.groups;
    size_.lines = 1;
  }

  [[nodiscard]] const ProductSize& size() const { return size_; }

  [[nodiscard]] OrRefusal<Offer> offer(std::string reason) const {
    if (size_.columns == 1 && size_.taps == 1) return Refusal{"one filter of one tap would use a single lane"};
    std::vector<Knob> knobs = microkernel_knobs(size_, problem_.target);
    if (is_flat_) knobs.push_back({"prefetch_pixels", {0, 1}, are_pixels_cold() ? 1 : 0});
    return Offer{std::move(reason), std::move(knobs),
                 [self = *this](const KnobValues& values) { return self.realise(values); }};
  }

 private:
  [[nodiscard]] OrRefusal<Realisation> realise(const KnobValues& knobs) const {
    const OrRefusal<Microkernel> feasible = microkernel_from(knobs, size_, problem_.target);
    if (const auto* refusal = std::get_if<Refusal>(&feasible)) return *refusal;
    const auto& kernel = std::get<Microkernel>(feasible);

    const ProductStages stages = define_product(as_product(), size_, kernel);
    const auto element = [&](const Index& i) {
      const Index pixel = is_flat_ ? Index{flatten(tail(i, 2), image_)} : tail(i, 2);
      return stages.total[join(join({i[0], i[1] / size_.columns}, pixel), {i[1] % size_.columns})];
    };
    const bool prefetches = is_flat_ && knobs.at("prefetch_pixels") != 0;
    const auto schedule = [self = *this, stages, kernel, prefetches](Schedule& all, const Tensor& output) {
      const ProductLoops loops = self.name_loops(all[output], output);
      schedule_product(all, output, loops, stages, self.size_, kernel);
      if (prefetches) self.prefetch_pixel(all[output], output, loops.row + 2 * kernel.rows);
    };
    return Realisation{compute(join({input_.extent(0), weights_.extent(0)}, image_), element, "convolution"),
                       {stages.panels},
                       schedule};
  }

  /// Whether the maps come from beyond L2 in one pass, during which the weights stay.
  [[nodiscard]] bool are_pixels_cold() const {
    const int64_t room = problem_.target.l2_bytes / size_.type.bytes();
    return size_.depth_block > 1 && convolution_.groups == 1 && 4 * size_.depth * size_.columns <= room &&
           size_.batches * size_.rows * (size_.depth + size_.columns) > room * problem_.target.threads;
  }

  /// A tile stores in a burst and then loads in one, which the hardware's prefetcher is too slow for. So each vector
  /// that is stored fetches its place in a later pixel, and its share of that pixel's input.
  void prefetch_pixel(StageSchedule& stage, const Tensor& output, const Expr& pixel) const {
    constexpr int64_t most_lines = 4;
    const Index& axes = output.stage().axes;
    const Index place = unflatten(pixel, image_);
    const Expr site = stage.loops().back().variable;
    stage.prefetch(site, {output, join({axes[0], axes[1]}, place), CacheLevel::l2});
    for (int64_t share = 0; share < std::min(ceil_divide(size_.depth, size_.columns), most_lines); ++share)
      stage.prefetch(site, {input_, join({axes[0], axes[1] + share * size_.columns}, place), CacheLevel::l2});
  }

  /// total[image, group, pixel..., filter], summed over (tap..., channel).
  [[nodiscard]] Product as_product() const {
    Product product{join({input_.extent(0), convolution_.groups}, pixels_),
                    tap_extents(convolution_.window),
                    {convolution_.groups}};
    product.right_batch_of = [](const Index& i) { return Index{i[1]}; };
    product.left = [this](const Index& i, const Index& tap, const Expr& channel) {
      const Index place = positions(convolution_.window, is_flat_ ? unflatten(i[2], image_) : tail(i, 2), tap);
      return Term{input_[join({i[0], i[1] * size_.depth + channel}, place)], in_bounds(place, tail(input_.shape(), 2))};
    };
    product.right = [this](const Index& group, const Expr& filter, const Index& tap, const Expr& channel) {
      return weights_[join({group[0] * size_.columns + filter, channel}, tap)];
    };
    return product;
  }

  [[nodiscard]] ProductLoops name_loops(StageSchedule& stage, const Tensor& output) const {
    const Index& axes = output.stage().axes;
    const auto [group, filter] = stage.split(axes[1], size_.columns);
    Index pixel = is_flat_ ? Index{stage.fuse(tail(axes, 2))} : tail(axes, 2);
    ProductLoops loops{.row = pixel.back(), .column = filter, .right_batch = {group}};
    pixel.pop_back();
    if (size_.lines > 1) {
      loops.line = pixel.back();
      pixel.pop_back();
    }
    loops.batch = problem_.is_one_line ? Index{group} : join({axes[0], group}, pixel);
    return loops;
  }

  Problem problem_;
  Convolution convolution_;
  Tensor input_;
  Tensor weights_;
  Shape image_;
  Shape pixels_;  ///< The image, or its volume alone if it is flat.
  bool is_flat_;
  ProductSize size_;
};

}  // namespace

OrRefusal<Offer> offer_pointwise(const Problem& problem) {
  const Window& window = std::get<Convolution>(problem.primitive.kind).window;
  if (std::ranges::any_of(window, [](const WindowAxis& side) { return side.size != 1; }))
    return Refusal{"the window has more than one tap"};
  if (problem.is_one_line) return Refusal{"a tile may span lines"};
  if (!is_pointwise(problem.primitive)) return Refusal{"the window has a stride or padding"};
  return DenseConvolution(problem, true).offer("a 1x1 window is a matrix product over all pixels");
}

OrRefusal<Offer> offer_direct(const Problem& problem) {
  return DenseConvolution(problem, false).offer("register tiles of pixels by filters suit any window");
}

ProductSize direct_product_size(const Problem& problem) { return DenseConvolution(problem, false).size(); }

}  // namespace kiln
