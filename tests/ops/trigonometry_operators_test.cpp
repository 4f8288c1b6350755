#include <cmath>

#include <fmt/format.h>

#include "tests/ops/operator_test.h"

namespace kiln::test {
namespace {

struct Function {
  const char* name;
  long double (*exact)(long double);
};

/// Within a few units in the last place; or, for the periodic functions, within `least_error`.
void expect_to_match(const Function& function, Type type, double least_error) {
  std::vector<double> values = {0,  1,     -1,  0.9999, 1.0001, infinity, -infinity, not_a_number,
                                89, -89.2, 3e9, 1e22,   3e38};
  for (int step = -60; step <= 12; ++step) values.push_back(std::pow(1.3, step) * (step % 3 == 0 ? -1 : 1));
  const Array x = array_of(type, {std::ssize(values)}, values);
  const std::vector<double> inputs = x.reals();
  const std::vector<double> outputs = Snippet{13, fmt::format("y = {}(x)", function.name), {{"x", x}}}.y().reals();
  for (size_t k = 0; k < inputs.size(); ++k) {
    const double expected = array_of(type, {}, {static_cast<double>(function.exact(inputs[k]))}).reals()[0];
    SCOPED_TRACE(fmt::format("{}({}) in {} is {}", function.name, inputs[k], to_string(type), outputs[k]));
    if (std::isfinite(expected)) {
      EXPECT_NEAR(outputs[k], expected, std::abs(expected) * (type == float32 ? 1e-6 : 2e-15) + least_error);
    } else {
      EXPECT_TRUE(std::isnan(expected) ? std::isnan(outputs[k]) : outputs[k] == expected);
    }
  }
}

TEST(Trigonometry, PeriodicFunctionsStayRightForHugeAngles) {
  for (const Type type : {float32, float64}) {
    expect_to_match({"Sin", sinl}, type, 2e-15);
    expect_to_match({"Cos", cosl}, type, 2e-15);
    expect_to_match({"Tan", tanl}, type, 1e-11);
  }
}

TEST(Trigonometry, OtherFunctionsAreAccurateOverTheirDomainsAndNanOutside) {
  for (const Function& function : std::vector<Function>{{"Asin", asinl},
                                                        {"Acos", acosl},
                                                        {"Atan", atanl},
                                                        {"Sinh", sinhl},
                                                        {"Cosh", coshl},
                                                        {"Asinh", asinhl},
                                                        {"Acosh", acoshl},
                                                        {"Atanh", atanhl}}) {
    for (const Type type : {float32, float64}) expect_to_match(function, type, 0);
  }
}

}  // namespace
}  // namespace kiln::test
