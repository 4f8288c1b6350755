#include "driver/problems/catalogue.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "ir/byte_operations.h"
#include "ops/blas/blas.h"
#include "ops/blas/trsm.h"
#include "ops/operators/views.h"
#include "ops/quantized.h"
#include "ops/routines/scan.h"
#include "ops/routines/sorting/argsort.h"
#include "ops/routines/suppression/suppression.h"

namespace kiln::problems {
namespace {

Key size(std::string name, std::string fallback = "") {
  return {std::move(name), Key::Kind::size, std::move(fallback)};
}
Key positive(std::string name, std::string fallback = "") {
  return {std::move(name), Key::Kind::positive, std::move(fallback)};
}
Key real(std::string name, std::string fallback) { return {std::move(name), Key::Kind::real, std::move(fallback)}; }
Key choice(std::string name, std::vector<std::string> choices) {
  return {std::move(name), Key::Kind::choice, "", std::move(choices)};
}

/// An input that has the given shape once it is transposed, if the key says that it is.
Tensor matrix(Statement& s, const std::string& name, const std::string& key, Integers shape,
              const InputTraits& traits = {}) {
  if (s.settings().is(key, "n")) return s.input(name, shape, traits);
  std::vector<size_t> order = axis_range(0, shape.size());
  std::swap(order.rbegin()[0], order.rbegin()[1]);
  std::swap(shape.rbegin()[0], shape.rbegin()[1]);
  return transposed(s.input(name, shape, traits), order);
}

/// Bytes are multiplied by signed ones.
InputTraits right_operand(const Statement& s) {
  return is_byte(s.settings().type()) ? InputTraits{.type = int8} : InputTraits{};
}

/// Bytes as the operand of an integer product, and floats as they are.
Tensor factor(const Tensor& x) {
  if (!is_byte(x.type())) return x;
  return compute(x.shape(), [&](const Index& i) { return Dequantization{x[i], constant(int32, 0.0)}.expr(); });
}

Triangle triangle(const Statement& s) { return s.settings().is("uplo", "l") ? Triangle::lower : Triangle::upper; }

/// The share of a square matrix that one triangle is.
double triangle_share(int64_t order) { return order == 0 ? 0 : 0.5 + 0.5 / static_cast<double>(order); }

void axpy(Statement& s) {
  const Expr alpha = s.scalar("alpha");
  const Tensor x = s.input("x", {s["n"]});
  s.update("y", blas::axpy(alpha, x, s.input("y", {s["n"]})));
  s.count_flops({2, s["n"]});
}

void scal(Statement& s) {
  const Expr alpha = s.scalar("alpha");
  s.update("x", blas::scal(alpha, s.input("x", {s["n"]})));
  s.count_flops({s["n"]});
}

void dot(Statement& s) {
  const Tensor x = s.input("x", {s["n"]});
  s.output("result", blas::dot(x, s.input("y", {s["n"]})));
  s.count_flops({2, s["n"]});
}

void nrm2(Statement& s) {
  s.output("result", blas::nrm2(s.input("x", {s["n"]})));
  s.count_flops({2, s["n"]});
}

void gemv(Statement& s) {
  const Expr alpha = s.scalar("alpha");
  const Tensor stored = s.input("a", {s["m"], s["n"]});
  const Tensor a = s.settings().is("trans", "t") ? transposed(stored, {1, 0}) : stored;
  const Tensor x = s.input("x", {a.capacity(1)});
  const Expr beta = s.scalar("beta");
  s.update("y", blas::gemv(s.call(), {alpha, beta}, a, x, s.input("y", {a.capacity(0)})));
  s.count_flops({2, s["m"], s["n"]});
}

void ger(Statement& s) {
  const Expr alpha = s.scalar("alpha");
  const Tensor x = s.input("x", {s["m"]});
  const Tensor y = s.input("y", {s["n"]});
  s.update("a", blas::ger(alpha, x, y, s.input("a", {s["m"], s["n"]})));
  s.count_flops({2, s["m"], s["n"]});
}

void gemm(Statement& s) {
  const auto shape = [&](const char* rows, const char* columns) {
    return s.settings().is_given("batch") ? Integers{s["batch"], s[rows], s[columns]} : Integers{s[rows], s[columns]};
  };
  const Expr alpha = s.scalar("alpha");
  const Tensor a = matrix(s, "a", "transa", shape("m", "k"));
  const Tensor b = matrix(s, "b", "transb", shape("k", "n"), right_operand(s));
  const Expr beta = s.scalar("beta");
  s.update("c", blas::gemm(s.call(), {alpha, beta}, factor(a), factor(b),
                           s.input("c", shape("m", "n"), {.type = s.sum_type()})));
  s.count_flops({2, s["batch"], s["m"], s["n"], s["k"]});
}

void syrk(Statement& s) {
  const Expr alpha = s.scalar("alpha");
  const Tensor a = matrix(s, "a", "trans", {s["n"], s["k"]});
  const Expr beta = s.scalar("beta");
  const Tensor c = s.input("c", {s["n"], s["n"]}, {.share_used = triangle_share(s["n"])});
  s.update("c", blas::syrk(s.call(), triangle(s), {alpha, beta}, a, c));
  s.count_flops({s["n"], s["n"] + 1, s["k"]});
}

void trsm(Statement& s) {
  const bool is_left = s.settings().is("side", "l");
  const bool is_transposed = s.settings().is("transa", "t");
  const int64_t order = s[is_left ? "m" : "n"];
  // A random triangle is so badly conditioned that no two solvers would agree.
  const auto dominant = [order](int64_t position, double noise) {
    return position % (order + 1) == 0 ? 1.5 + noise / 2 : noise / std::sqrt(static_cast<double>(order));
  };
  const Expr alpha = s.scalar("alpha");
  const Tensor a = s.input("a", {order, order}, {dominant, triangle_share(order)});
  const TriangularSystem system{is_left ? Side::left : Side::right,
                                (triangle(s) == Triangle::lower) != is_transposed ? Triangle::lower : Triangle::upper,
                                s.settings().is("diag", "u")};
  const Tensor b = s.input("b", {s["m"], s["n"]});
  s.update("b", blas::trsm(s.call(), system, alpha, is_transposed ? transposed(a, {1, 0}) : a, b));
  s.count_flops({order, s["m"], s["n"]});
}

void conv(Statement& s) {
  if (s["c"] % s["groups"] != 0 || s["k"] % s["groups"] != 0)
    throw InputError(fmt::format("groups is {}", s["groups"]), "give a number that divides both c and k");
  for (const auto& [side, taps] : {std::pair("h", "r"), std::pair("w", "s")}) {
    if ((s[taps] - 1) * s["dilation"] >= s[side] + 2 * s["pad"])
      throw InputError(fmt::format("the window is larger than {}", side), fmt::format("raise pad, or lower {}", taps));
  }
  const bool is_planar = s.settings().is("layout", "nchw");
  const Tensor x = is_planar ? s.input("x", {s["n"], s["c"], s["h"], s["w"]})
                             : transposed(s.input("x", {s["n"], s["h"], s["w"], s["c"]}), {0, 3, 1, 2});
  const Tensor weights = s.input("weights", {s["k"], s["c"] / s["groups"], s["r"], s["s"]}, right_operand(s));
  const Tensor y = s.call().use(is_byte(x.type()) ? "ConvInteger" : "Conv", {x, weights},
                                {{"strides", Integers(2, s["stride"])},
                                 {"pads", Integers(4, s["pad"])},
                                 {"dilations", Integers(2, s["dilation"])},
                                 {"group", s["groups"]}});
  s.output("y", is_planar ? y : transposed(y, {0, 2, 3, 1}));
  s.count_flops({2, y.element_capacity(), s["c"] / s["groups"], s["r"], s["s"]});
}

void sort(Statement& s) {
  if (s["segments"] > std::max<int64_t>(s["n"], 1))
    throw InputError("there are more segments than elements", "n counts the elements of all segments together");
  const Tensor offsets = compute({s["segments"] + 1}, [&](const Index& i) { return i[0] * s["n"] / s["segments"]; });
  const Direction direction = s.settings().is("order", "ascending") ? Direction::ascending : Direction::descending;
  s.output("positions", argsort(s.input("x", {s["n"]}), offsets, direction));
}

void scan(Statement& s) {
  const Scan along{0, s.settings().is("exclusive", "1"), s.settings().is("reverse", "1")};
  s.output("sums", prefix_sum(s.input("x", {s["n"]}), along));
}

void nms(Statement& s) {
  const double overlap = s.settings().real("iou");
  if (overlap < 0 || overlap > 1) throw InputError(fmt::format("iou is {}", overlap), "give a fraction from 0 to 1");
  // As from a detector: boxes of about half of the picture, which often overlap, and few high scores.
  const auto corners = [](int64_t position, double noise) { return (position % 4 < 2 ? 0.25 : 0.75) + noise / 4; };
  const auto rare = [](int64_t, double noise) { return std::pow(std::abs(noise), 128) + (noise + 1) / 1e4; };
  const Tensor boxes = s.input("boxes", {s["batch"], s["boxes"], 4}, {corners});
  const Tensor scores = s.input("scores", {s["batch"], s["classes"], s["boxes"]}, {rare});
  s.output("selected", suppress_non_maxima({.boxes = boxes,
                                            .scores = scores,
                                            .limit = s["limit"],
                                            .overlap_threshold = constant(float32, overlap),
                                            .score_threshold = constant(float32, s.settings().real("score"))}));
}

std::vector<Entry> make_catalogue() {
  const Key n = size("n");
  const Key m = size("m", "n");
  const Key k = size("k", "n");
  const Key alpha = real("alpha", "1");
  const Key beta = real("beta", "0");
  const Key uplo = choice("uplo", {"l", "u"});
  const Key dtype = choice("dtype", {"f32", "f64"});
  const Key product_dtype = choice("dtype", {"f32", "f64", "i8", "u8"});
  const Key any_dtype = choice("dtype", {"f32", "f64", "i32", "i64"});
  const auto trans = [](std::string name) { return choice(std::move(name), {"n", "t"}); };
  return {
      {"axpy", {n, alpha, dtype}, axpy},
      {"scal", {n, alpha, dtype}, scal},
      {"dot", {n, dtype}, dot},
      {"nrm2", {n, dtype}, nrm2},
      {"gemv", {m, n, trans("trans"), alpha, beta, dtype}, gemv},
      {"ger", {m, n, alpha, dtype}, ger},
      {"gemm", {m, n, k, size("batch", "1"), trans("transa"), trans("transb"), alpha, beta, product_dtype}, gemm},
      {"syrk", {n, k, uplo, trans("trans"), alpha, beta, dtype}, syrk},
      {"trsm",
       {m, n, choice("side", {"l", "r"}), uplo, trans("transa"), choice("diag", {"n", "u"}), alpha, dtype},
       trsm},
      {"conv",
       {positive("n", "1"), positive("c"), positive("h"), positive("w", "h"), positive("k"), positive("r"),
        positive("s", "r"), positive("stride", "1"), size("pad", "0"), positive("dilation", "1"),
        positive("groups", "1"), choice("layout", {"nchw", "nhwc"}), product_dtype},
       conv},
      {"argsort", {n, positive("segments", "1"), choice("order", {"ascending", "descending"}), any_dtype}, sort},
      {"scan", {n, choice("exclusive", {"0", "1"}), choice("reverse", {"0", "1"}), any_dtype}, scan},
      {"nms",
       {positive("boxes"), positive("classes", "1"), positive("batch", "1"), positive("limit", "100"),
        real("iou", "0.5"), real("score", "0.25")},
       nms},
  };
}

const std::vector<Entry>& catalogue() {
  static const std::vector<Entry> entries = make_catalogue();
  return entries;
}

}  // namespace

const Entry& find_entry(const std::string& name) {
  std::vector<std::string> names;
  for (const Entry& entry : catalogue()) {
    if (entry.name == name) return entry;
    names.push_back(entry.name);
  }
  throw InputError(fmt::format("there is no operator '{}'", name),
                   fmt::format("choose one of {}", fmt::join(names, ", ")));
}

}  // namespace kiln::problems
