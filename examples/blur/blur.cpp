// Defines a box blur, schedules it, tunes it, and emits it for this CPU and for OpenCL: blur FOLDER [SECONDS]
#include <iostream>

#include "driver/kiln_ir.h"

using namespace kiln::ir;

namespace {

constexpr int height = 480;
constexpr int width = 640;
constexpr int taps = 5;

Tensor blur(const std::vector<Tensor>& inputs, Scheduler& s) {
  // What to compute: sums along each row, and then sums of those down each column.
  const Tensor& image = inputs[0];
  const Tensor across = reduce(Combiner::sum, {height + taps - 1, width}, {taps},
                               [&](const Index& i, const Index& r) { return Term{image[{i[0], i[1] + r[0]}]}; });
  const Tensor result = compute({height, width}, [&](const Index& i) {
    Expr sum = across[i];
    for (int tap = 1; tap < taps; ++tap) sum = sum + across[{i[0] + tap, i[1]}];
    return sum * (1.0 / (taps * taps));
  });

  // In what order: a strip of rows at a time, one vector wide, with the sums that it needs made just before.
  const auto [strip, row] = s[result].split(axes_of(result)[0], s.knob("rows", {2, 1, 4, 8, 16}));
  const auto [vector, lane] = s[result].split(axes_of(result)[1], s.is_gpu() ? 4 : s.lanes(float32));
  const auto [block, column] = s[result].split(vector, s.knob("columns", {8, 16, 32}));
  s[result].reorder({strip, block, column, row, lane});
  s[result].parallel(strip);
  s[result].parallel(block);
  if (s.is_gpu()) s[result].bind_to_threads(column);
  s[result].unroll(row);
  s[result].vectorize(lane);

  const Index loops = {axes_of(across)[0], reduced_axes_of(across)[0], axes_of(across)[1]};
  s[across].compute_at(result, column);
  s[across].reorder(loops);
  s[across].unroll(loops[0]);
  s[across].unroll(loops[1]);
  s[across].vectorize(loops[2]);
  return result;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::filesystem::path folder = argc > 1 ? argv[1] : ".";
  const Operator op("blur", {input("image", float32, {height + taps - 1, width + taps - 1})}, blur);
  for (const char* target : {"host", "opencl"}) {
    op.tune(target, folder / "blur.jsonl", argc > 2 ? std::stod(argv[2]) : 20);
    op.emit(target, folder / target, folder / "blur.jsonl");
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
