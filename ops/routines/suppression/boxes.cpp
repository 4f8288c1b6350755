#include "ops/routines/suppression/boxes.h"

#include <array>

namespace kiln {

Box Box::decode(BoxEncoding encoding, const std::function<Expr(int64_t)>& coordinate) {
  const Expr a = coordinate(0);
  const Expr b = coordinate(1);
  const Expr c = coordinate(2);
  const Expr d = coordinate(3);
  // `min` and `max` keep a NaN in their first operand, so any NaN reaches the area.
  Box box = encoding == BoxEncoding::corners ? Box{min(a, c), min(b, d), max(c, a), max(d, b)}
                                             : Box{b - d * 0.5, a - c * 0.5, b + d * 0.5, a + c * 0.5};
  box.area = (box.right - box.left) * (box.bottom - box.top);
  return box;
}

Box Box::from_fields(const std::function<Expr(int64_t)>& field) {
  return {field(0), field(1), field(2), field(3), field(4)};
}

const Expr& Box::field(int64_t number) const { return *std::array{&top, &left, &bottom, &right, &area}.at(number); }

Expr shared_area(const Box& a, const Box& b) {
  return max(min(a.right, b.right) - max(a.left, b.left), 0) * max(min(a.bottom, b.bottom) - max(a.top, b.top), 0);
}

Expr overlap_exceeds(const Box& a, const Box& b, const Expr& threshold) {
  const Expr shared = shared_area(a, b);
  return threshold < shared / (a.area + b.area - shared);
}

}  // namespace kiln
