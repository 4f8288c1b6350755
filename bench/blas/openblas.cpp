#include "bench/blas/openblas.h"

#include <cblas.h>

#include <algorithm>
#include <stdexcept>

namespace kiln::openblas {
namespace {

template <typename Real>
class Binder {
 public:
  Binder(const problems::Settings& problem, const Operands& operands) : problem_(problem), operands_(operands) {}

  [[nodiscard]] std::function<void()> bind() const {
    const std::string& op = problem_.op();
    const int n = size("n");
    if (op == "axpy") return call(cblas_saxpy, cblas_daxpy, n, scalar("alpha"), at("x"), 1, at("y"), 1);
    if (op == "scal") return call(cblas_sscal, cblas_dscal, n, scalar("alpha"), at("x"), 1);
    if (op == "dot") return keep(cblas_sdot, cblas_ddot, n, at("x"), 1, at("y"), 1);
    if (op == "nrm2") return keep(cblas_snrm2, cblas_dnrm2, n, at("x"), 1);
    if (op == "gemv") {
      return call(cblas_sgemv, cblas_dgemv, CblasRowMajor, transpose("trans"), size("m"), n, scalar("alpha"), at("a"),
                  stride("n"), at("x"), 1, scalar("beta"), at("y"), 1);
    }
    if (op == "ger") {
      return call(cblas_sger, cblas_dger, CblasRowMajor, size("m"), n, scalar("alpha"), at("x"), 1, at("y"), 1, at("a"),
                  stride("n"));
    }
    if (op == "syrk") {
      return call(cblas_ssyrk, cblas_dsyrk, CblasRowMajor, triangle(), transpose("trans"), n, size("k"),
                  scalar("alpha"), at("a"), stride(problem_.is("trans", "t") ? "n" : "k"), scalar("beta"), at("c"),
                  stride("n"));
    }
    if (op == "trsm") {
      const bool is_left = problem_.is("side", "l");
      return call(cblas_strsm, cblas_dtrsm, CblasRowMajor, is_left ? CblasLeft : CblasRight, triangle(),
                  transpose("transa"), problem_.is("diag", "u") ? CblasUnit : CblasNonUnit, size("m"), n,
                  scalar("alpha"), at("a"), stride(is_left ? "m" : "n"), at("b"), stride("n"));
    }
    if (op != "gemm") throw std::invalid_argument(op + " is not a BLAS routine");
    if (size("batch") == 1) return gemm(0);
    std::vector<std::function<void()>> calls(size("batch"));
    for (size_t matrix = 0; matrix < calls.size(); ++matrix) calls[matrix] = gemm(static_cast<int64_t>(matrix));
    return [calls] { std::ranges::for_each(calls, [](const auto& each) { each(); }); };
  }

 private:
  template <typename Single, typename Double>
  static auto pick(Single single, Double twice) {
    return std::get<std::is_same_v<Real, float> ? 0 : 1>(std::pair(single, twice));
  }

  template <typename Single, typename Double, typename... Arguments>
  static std::function<void()> call(Single single, Double twice, Arguments... arguments) {
    return [=, routine = pick(single, twice)] { routine(arguments...); };
  }

  template <typename Single, typename Double, typename... Arguments>
  [[nodiscard]] std::function<void()> keep(Single single, Double twice, Arguments... arguments) const {
    return [=, routine = pick(single, twice), result = at("result")] { *result = routine(arguments...); };
  }

  [[nodiscard]] std::function<void()> gemm(int64_t matrix) const {
    const int m = size("m");
    const int n = size("n");
    const int k = size("k");
    return call(cblas_sgemm, cblas_dgemm, CblasRowMajor, transpose("transa"), transpose("transb"), m, n, k,
                scalar("alpha"), at("a") + matrix * m * k, stride(problem_.is("transa", "t") ? "m" : "k"),
                at("b") + matrix * k * n, stride(problem_.is("transb", "t") ? "k" : "n"), scalar("beta"),
                at("c") + matrix * m * n, stride("n"));
  }

  [[nodiscard]] int size(const char* key) const { return static_cast<int>(problem_.size(key)); }
  [[nodiscard]] int stride(const char* key) const { return std::max(size(key), 1); }
  [[nodiscard]] Real* at(const char* name) const { return static_cast<Real*>(operands_.at(name)); }
  [[nodiscard]] Real scalar(const char* name) const { return *at(name); }
  [[nodiscard]] CBLAS_UPLO triangle() const { return problem_.is("uplo", "l") ? CblasLower : CblasUpper; }
  [[nodiscard]] CBLAS_TRANSPOSE transpose(const char* key) const {
    return problem_.is(key, "t") ? CblasTrans : CblasNoTrans;
  }

  const problems::Settings& problem_;
  const Operands& operands_;
};

}  // namespace

std::function<void()> bind(const problems::Settings& problem, const Operands& operands) {
  return problem.type() == float32 ? Binder<float>(problem, operands).bind() : Binder<double>(problem, operands).bind();
}

void set_threads(int threads) { openblas_set_num_threads(threads); }

std::string describe() { return openblas_get_config(); }

std::string core_name() { return openblas_get_corename(); }

}  // namespace kiln::openblas
