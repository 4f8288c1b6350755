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
    return Offer{std::move(reason), microkernel_knobs(size_, problem_.target),
                 [self = *this](const KnobValues& knobs) { return self.realise(knobs); }};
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
    const auto schedule = [self = *this, stages, kernel](Schedule& all, const Tensor& output) {
      schedule_product(all, output, self.name_loops(all[output], output), stages, self.size_, kernel);
    };
    return Realisation{compute(join({input_.extent(0), weights_.extent(0)}, image_), element, "convolution"),
                       {stages.panels},
                       schedule};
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
  const bool is_shifted =
      std::ranges::any_of(window, [](const WindowAxis& side) { return side.stride != 1 || side.pad != 0; });
  if (is_shifted || output_extents(window) != tail(problem.primitive.operands[0].shape(), 2)) {
    return Refusal{"the window has a stride or padding"};
  }
  return DenseConvolution(problem, true).offer("a 1x1 window is a matrix product over all pixels");
}

OrRefusal<Offer> offer_direct(const Problem& problem) {
  return DenseConvolution(problem, false).offer("register tiles of pixels by filters suit any window");
}

ProductSize direct_product_size(const Problem& problem) { return DenseConvolution(problem, false).size(); }

}  // namespace kiln
