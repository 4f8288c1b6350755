#include "passes/expand_math.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <vector>

#include "ir/traversal.h"

namespace kiln {
namespace {

/// Coefficients, from the constant term up.
using Polynomial = std::vector<double>;

/// What differs between float32 and float64.
///
/// Each polynomial is a minimax fit, found by the Remez exchange algorithm in 50-digit arithmetic and weighted to
/// minimise the relative error of the whole function. The figure after it is that error, before rounding.
struct Format {
  Type real;
  Type bits;  ///< The signed integer of the same width.
  int fraction_bits;
  int exponent_bias;
  double ln2_high;  ///< ln 2 in two parts. The first is short, so its product with any exponent is exact.
  double ln2_low;

  Polynomial exp;         ///< (eʳ - 1) / r, for |r| ≤ ln 2 / 2.
  Polynomial log;         ///< (2 atanh(s) / s - 2) / s² in terms of s², for |s| ≤ (√2 - 1) / (√2 + 1).
  Polynomial small_tanh;  ///< (tanh(x) / x - 1) / x² in terms of x², for x ≤ 5/8.

  bool halves_power = true;  ///< See `raised_exp`.
};

// clang-format off
const Format& format_of(Type type) {
  static const Format single_precision{
      .real = float32, .bits = int32, .fraction_bits = 23, .exponent_bias = 127,
      .ln2_high = 0x1.62ep-1, .ln2_low = 3.1946185e-05,
      .exp = {0.9999997, 0.4999915, 0.16667636, 0.041897926, 0.008290326},  // 9e-8
      .log = {0.66666776, 0.39977542, 0.2987172},  // 8e-10
      .small_tanh = {-0.3333328, 0.13331442, -0.053739715, 0.020639092, -0.0057049934},  // 4e-9
  };
  static const Format double_precision{
      .real = float64, .bits = int64, .fraction_bits = 52, .exponent_bias = 1023,
      .ln2_high = 0x1.62e42fep-1, .ln2_low = 1.8206359985041462e-09,
      .exp = {1.0, 0.5000000000000012, 0.16666666666666216, 0.04166666666651784, 0.008333333333549764,
              0.0013888888946349811, 0.00019841269436661314, 2.480149063955698e-05, 2.755762680820564e-06,
              2.7631032934418537e-07, 2.4991399867982405e-08},  // 3e-18
      .log = {0.6666666666666734, 0.39999999999414715, 0.28571428742381255, 0.22222198573753668,
              0.18183564299359609, 0.15314051192626468, 0.14795943535411177},  // 1e-18
      .small_tanh = {-0.33333333333332854, 0.13333333333262093, -0.05396825393126878, 0.021869487576126032,
                     -0.008863221003073334, 0.003591989177434529, -0.0014549588963712861, 0.0005863165993001408,
                     -0.00022856432741135538, 7.714449551054823e-05, -1.6072631111087128e-05},  // 1e-17
  };
  return type.element() == float64 ? double_precision : single_precision;
}
// clang-format on

/// The error of a sigmoid's division, and that if its result is rounded to float16.
constexpr double single_tolerance = 3e-7;
constexpr double half_tolerance = 1e-4;

Format format_for(Type type, const MathLeeway& leeway) {
  Format format = format_of(type);
  if (format.real != float32) return format;
  format.halves_power = !leeway.narrows_to_half;
  if (leeway.has_half_result && leeway.may_flush_denormals) {
    format.exp = {1.0001959, 0.5041311, 0.1651796};  // 1e-4
    format.ln2_high = std::numbers::ln2;
    format.ln2_low = 0;
  }
  return format;
}

/// Horner's rule.
Expr evaluate_at(const Polynomial& polynomial, const Expr& x) {
  Expr total = constant(x.type().element(), polynomial.back());
  for (size_t power = polynomial.size() - 1; power-- > 0;) total = fma(total, x, polynomial[power]);
  return total;
}

/// `magnitude`, which is not negative, with the sign of `x`.
Expr with_sign_of(const Expr& x, const Expr& magnitude, const Format& format) {
  const Expr sign = bit_cast(format.bits, x) & lowest(format.bits);
  return bit_cast(format.real, bit_cast(format.bits, magnitude) | sign);
}

/// eˣ = 2eʳ × 2ⁿ⁻¹, where x = n ln 2 + r. Unlike 2ⁿ, the second factor is finite whenever the result is.
/// A format that does not halve the power takes eʳ × 2ⁿ, whose product never overflows: only the power is infinite.
/// The result is eˣ × 2^`raised`, an integer, and x counts as at least `least_power` × ln 2.
Expr raised_exp(const Expr& x, const Expr& raised, int least_power, const Format& format) {
  // At the upper limit the product overflows. NaN passes through.
  const Expr limited = clamp(x, least_power * std::numbers::ln2, (format.exponent_bias + 1.25) * std::numbers::ln2);
  const int lowered = format.halves_power ? 1 : 0;

  // Floats near the shifter are one apart, so adding it rounds n and leaves the power's exponent in the lowest bits.
  const double shifter = std::ldexp(1.5, format.fraction_bits) + (format.exponent_bias - lowered);
  const Expr shifted = fma(limited, std::numbers::log2e, shifter);
  const Expr n = shifted - shifter;
  const Expr power = operate(Op::shift_left, {bit_cast(format.bits, shifted) + raised, format.fraction_bits});
  const Expr rough = fma(n, -format.ln2_high, limited);
  const Expr r = format.ln2_low == 0 ? rough : fma(n, -format.ln2_low, rough);

  Polynomial scaled = {std::ldexp(1.0, lowered)};
  for (const double coefficient : format.exp) scaled.push_back(std::ldexp(coefficient, lowered));
  return evaluate_at(scaled, r) * bit_cast(format.real, power);
}

/// At the lower limit the power's bits spell zero.
Expr expand_flushed_exp(const Expr& x, const Format& format) {
  return raised_exp(x, 0, (format.halves_power ? 1 : 0) - format.exponent_bias, format);
}

/// A small result is made normal and then scaled down, which rounds it once.
Expr expand_exp(const Expr& x, const Format& format) {
  constexpr int raised = 64;
  const int least_power = -format.exponent_bias - format.fraction_bits;
  const Expr is_small = x < -raised;
  // A mask's huge negative numbers are common, and a product that underflows is slow.
  const Expr scale = select(x < least_power * std::numbers::ln2, 0, constant(format.real, std::ldexp(1.0, -raised)));
  return raised_exp(x, select(is_small, constant(format.bits, raised), 0), least_power, format) *
         select(is_small, scale, 1);
}

/// log x = n ln 2 + log(1 + f), where x = 2ⁿ(1 + f) and 1 + f is between √½ and √2.
Expr expand_log(const Expr& x, const Format& format) {
  const Expr least_normal = std::ldexp(1.0, 1 - format.exponent_bias);
  const Expr normal = x * select(x < least_normal, constant(format.real, std::ldexp(1.0, format.fraction_bits)), 1);
  const Expr bits = bit_cast(format.bits, normal);
  const Expr root_half = bit_cast(format.bits, constant(format.real, std::numbers::sqrt2 / 2));
  const Expr exponent = operate(Op::shift_right, {bits - root_half, format.fraction_bits});
  const Expr f = bit_cast(format.real, bits - operate(Op::shift_left, {exponent, format.fraction_bits})) - 1;
  // Before AVX-512, no vector instruction converts int64.
  const Expr n = cast(format.real, cast(int32, exponent)) -
                 select(x < least_normal, constant(format.real, format.fraction_bits), 0);

  // log(1 + f) = 2 atanh(s), and its first term 2s equals f - sf. So rounding errors touch only a small correction.
  const Expr s = f / (f + 2);
  const Expr correction = s * fma(s * s, evaluate_at(format.log, s * s), -f);
  const Expr finite = fma(n, format.ln2_high, f + fma(n, format.ln2_low, correction));

  const Expr not_positive = select(x < 0, constant(format.real, std::nan("")), lowest(format.real));
  return select(normal < least_normal, not_positive, select(x < highest(format.real), finite, x));
}

Expr expand_tanh(const Expr& x, const Format& format) {
  const Expr a = abs(x);
  // The side that is not chosen must not overflow either, where overflows are noted.
  const Expr b = format.halves_power ? a : min(a, 1);
  const Expr small = fma(b * b * evaluate_at(format.small_tanh, b * b), b, b);
  const Expr large = 1 - 2 / (expand_flushed_exp(a + a, format) + 1);  // Near zero, this would cancel.
  return with_sign_of(x, select(a < 0.625, small, large), format);
}

/// A ratio of two polynomials in x², fitted to 2e-8. It is good to six units in the last place, with a third of the
/// instructions of the method below, and follows every wide layer of a network that uses GELU.
Expr expand_single_erf(const Expr& x, const Format& /*format*/) {
  const Polynomial above = {1.1283791, 0.19040728, 0.052748837, 0.0037656534, 0.0002848838, 2.0500843e-06};
  const Polynomial below = {1.0, 0.5020768, 0.11410945, 0.014969289, 0.0011625448, 3.809174e-05};
  // The fit ends at 3.92, where erf rounds to 1. It wavers around 1 there, and by 4.1 has climbed clear.
  const Expr a = clamp(x, -5, 5);
  return clamp(a * evaluate_at(above, a * a) / evaluate_at(below, a * a), -1, 1);
}

Expr expand_double_erf(const Expr& x, const Format& format) {
  // clang-format off
  // erf(x) / x - 1 in terms of x², for x ≤ 1, to 7e-18.
  const Polynomial small = {
      0.12837916709551256, -0.3761263890318352, 0.11283791670944185, -0.026866170643111496, 0.005223977606118874,
      -0.0008548325929339276, 0.00012055293577769708, -1.492471232074251e-05, 1.6447131824192975e-06,
      -1.620631584345325e-07, 1.3710989991719915e-08, -7.779487366817371e-10};
  // log(1 - erf(x)) in terms of x - 1, up to 6, where erf rounds to 1; to 1e-16.
  const Polynomial large = {
      -1.849605509933249, -2.6389675142345905, -0.8431072563691878, -0.04156109782769909, 0.010033823150246353,
      -0.0019778889610126385, 0.00023726910299057272, 2.6419679163152535e-05, -2.7423654573586904e-05,
      9.96391355234543e-06, -2.4076779000585187e-06, 3.937358594672677e-07, -3.5632981477863414e-08,
      -3.251951054596699e-10, 4.52640110325701e-10, -3.4700424008636786e-11};
  // clang-format on
  const Expr a = min(abs(x), 6);
  return with_sign_of(
      x, select(a < 1, fma(evaluate_at(small, a * a), a, a), 1 - expand_flushed_exp(evaluate_at(large, a - 1), format)),
      format);
}

bool is_everywhere(const Expr& expr, double value) {
  return expr == broadcast(constant(float32, value), expr.type().lanes);
}

/// The x of a float32 that is a / (1 + exp(x)), as in a sigmoid.
std::optional<Expr> sigmoid_exponent(const Expr& expr) {
  const bool divides = expr.op() == Op::divide || expr.op() == Op::rough_divide;
  if (!divides || expr.type().element() != float32 || expr.operand(1).op() != Op::add) return std::nullopt;
  const std::vector<Expr>& terms = expr.operand(1).operands();
  for (const size_t side : {0, 1}) {
    if (terms[side].op() == Op::exp && is_everywhere(terms[1 - side], 1)) return terms[side].operand(0);
  }
  return std::nullopt;
}

/// 1 / (1 + eˣ) = q(-f) / (q(-f) + 2ⁿ q(f)), where x = (n + 4f) ln 2, and q(f) / q(-f) is within 4.4e-7 of 16ᶠ. The
/// division that a sigmoid needs anyway thus replaces most of a polynomial. With f in these units q is between 1 and 2,
/// so the divisor overflows only where the power is infinite.
Expr expand_gate(const Expr& exponent) {
  constexpr double linear = 2.1694615;
  constexpr double constant_term = 1.5649455;
  const Format& format = format_of(float32);
  const bool is_negated = exponent.op() == Op::multiply && is_everywhere(exponent.operand(1), -1);
  const double sign = is_negated ? -1 : 1;
  const auto [low, high] = std::minmax({sign * -format.exponent_bias, sign * (format.exponent_bias + 1)});
  const Expr x = clamp(is_negated ? exponent.operand(0) : exponent, low * std::numbers::ln2, high * std::numbers::ln2);

  const double scale = sign * std::numbers::log2e / 4;
  const double shifter = (std::ldexp(1.5, format.fraction_bits) + format.exponent_bias) / 4;  // As in `raised_exp`.
  const Expr shifted = fma(x, scale, shifter);
  const Expr power = bit_cast(float32, operate(Op::shift_left, {bit_cast(format.bits, shifted), format.fraction_bits}));
  const Expr f = fma(x, scale, shifter - shifted);
  const Expr even = fma(f, f, constant_term);
  const Expr below = fma(f, -linear, even);
  return operate(Op::rough_divide, {below, fma(fma(f, linear, even), power, below), single_tolerance});
}

/// A sigmoid's division becomes rough. A value times a sigmoid of itself, such as SiLU, takes the shorter
/// `expand_gate`. A probability cannot, because where division is an estimate the gate may exceed 1 by a rounding.
/// For a float16 result, exp's short polynomial is as cheap.
Expr with_rough_sigmoid(const Expr& expr, const MathLeeway& leeway) {
  const double tolerance = leeway.has_half_result ? half_tolerance : single_tolerance;
  const auto gates = [&](const Expr& exponent, const Expr& value) {
    return !leeway.has_half_result && reads_data(value) && uses(exponent, value);
  };
  if (const std::optional<Expr> exponent = sigmoid_exponent(expr)) {
    if (gates(*exponent, expr.operand(0))) return expr.operand(0) * expand_gate(*exponent);
    return operate(Op::rough_divide, {expr.operand(0), expr.operand(1), tolerance});
  }
  if (expr.op() != Op::multiply) return expr;
  for (const size_t side : {0, 1}) {
    const Expr& value = expr.operand(1 - side);
    const std::optional<Expr> exponent = sigmoid_exponent(expr.operand(side));
    if (exponent && is_everywhere(expr.operand(side).operand(0), 1) && gates(*exponent, value))
      return value * expand_gate(*exponent);
  }
  return expr;
}

Expr expand(const Expr& expr, const MathLeeway& leeway) {
  const auto with = [&](Expr (*expansion)(const Expr&, const Format&)) {
    const Format format = format_for(expr.type(), leeway);
    return cast(expr.type(), expansion(cast(format.real, expr.operand(0)), format));
  };
  switch (expr.op()) {
    case Op::exp: return with(leeway.may_flush_denormals ? expand_flushed_exp : expand_exp);
    case Op::log: return with(expand_log);
    case Op::tanh: return with(expand_tanh);
    case Op::erf: return with(expr.type().element() == float64 ? expand_double_erf : expand_single_erf);
    default: return expr;
  }
}

}  // namespace

Stmt expand_math(const Stmt& body, const MathLeeway& leeway) {
  const auto roughen = [&](const Expr& expr) { return with_rough_sigmoid(expr, leeway); };
  return rewrite_expressions(leeway.may_flush_denormals ? rewrite_expressions(body, roughen) : body,
                             [&](const Expr& expr) { return expand(expr, leeway); });
}

}  // namespace kiln
