// Calls emitted operators, with no library of Kiln's, and checks them against answers that are known by construction.
#include <stdio.h>
#include <stdlib.h>

#include "host/conv.h"
#include "host/gemm.h"
#include "host/nms.h"
#include "host/nrm2.h"

static int failures = 0;

static void expect(int is_right, const char* what) {
  if (!is_right && failures++ == 0) printf("wrong: %s\n", what);
}

// A workspace need not be aligned, and nothing beyond its end may be written.
enum { guard_bytes = 256, guard = 0x5a };

static char* make_workspace(size_t bytes) {
  char* memory = malloc(1 + bytes + guard_bytes);
  for (size_t i = 0; i < 1 + bytes + guard_bytes; ++i) memory[i] = guard;
  return memory;
}

static void free_workspace(char* memory, size_t bytes) {
  for (size_t i = 0; i < guard_bytes; ++i) expect(memory[1 + bytes + i] == guard, "the workspace's end");
  free(memory);
}

static void check_gemm(void) {
  enum { m = 37, n = 150, k = 70 };
  static double a[m][k];
  static double b[k][n];
  static double c[m][n];
  for (int i = 0; i < m * k; ++i) a[i / k][i % k] = i % 7 - 3;
  for (int i = 0; i < k * n; ++i) b[i / n][i % n] = i % 11 - 5;
  for (int i = 0; i < m * n; ++i) c[i / n][i % n] = i;
  char* workspace = make_workspace(GEMM_WORKSPACE_BYTES);
  gemm(2, a[0], b[0], -1, c[0], workspace + 1);
  free_workspace(workspace, GEMM_WORKSPACE_BYTES);
  for (int i = 0; i < m * n; ++i) {
    double sum = 0;
    for (int j = 0; j < k; ++j) sum += a[i / n][j] * b[j][i % n];
    expect(c[i / n][i % n] == 2 * sum - i, "gemm");
  }
}

// Filter f takes the pixel above and to the left, from channel f % channels.
static void check_conv(void) {
  enum { channels = 16, side = 14, filters = 24 };
  static float x[channels][side * side];
  static float weights[filters][channels][9];
  static float y[filters][side * side];
  for (int i = 0; i < channels * side * side; ++i) x[i % channels][i / channels] = (float)(i % 13);
  for (int f = 0; f < filters; ++f) weights[f][f % channels][0] = 1;
  char* workspace = make_workspace(CONV_WORKSPACE_BYTES);
  conv(x[0], weights[0][0], y[0], workspace + 1);
  free_workspace(workspace, CONV_WORKSPACE_BYTES);
  for (int i = 0; i < filters * side * side; ++i) {
    const int f = i % filters;
    const int pixel = i / filters;
    const float error = y[f][pixel] - (pixel < side || pixel % side == 0 ? 0 : x[f % channels][pixel - side - 1]);
    expect(-1e-3 < error && error < 1e-3, "conv");
  }
}

static void check_nms(void) {
  const float boxes[4][4] = {{0, 0, 1, 1}, {0, 0.1f, 1, 1.1f}, {0, 5, 1, 6}, {0, 9, 1, 10}};
  const float scores[2][4] = {{0.5f, 0.9f, 0.6f, 0.1f}, {0, 0, 0, 0.3f}};
  const int64_t expected[] = {0, 0, 1, 0, 0, 2, 0, 1, 3};
  int64_t selected[2 * 4 * 3] = {0};
  int64_t count = 0;
  char* workspace = make_workspace(NMS_WORKSPACE_BYTES);
  nms(boxes[0], scores[0], selected, &count, workspace + 1);
  free_workspace(workspace, NMS_WORKSPACE_BYTES);
  expect(count == 3, "the count of boxes");
  for (int i = 0; i < 9; ++i) expect(selected[i] == expected[i], "nms");
}

// Only an emitted function sees denormals.
static void check_nrm2(void) {
  const float x[] = {3 * 0x1p-149f, 4 * 0x1p-149f};
  float norm = 0;
  char* workspace = make_workspace(NRM2_WORKSPACE_BYTES);
  nrm2(x, &norm, workspace + 1);
  free_workspace(workspace, NRM2_WORKSPACE_BYTES);
  expect(norm == 5 * 0x1p-149f, "nrm2");
}

int main(void) {
  check_nrm2();
  check_gemm();
  check_conv();
  check_nms();
  return failures > 0;
}
