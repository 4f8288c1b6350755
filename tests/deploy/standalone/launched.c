// Runs emitted OpenCL kernels as their headers say, with no library of Kiln's: launched FOLDER
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "opencl/argsort_opencl.h"
#include "opencl/gemm_opencl.h"
#include "opencl/nms_opencl.h"

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_mem memory;

static void expect(int is_right, const char* what) {
  if (is_right) return;
  printf("wrong: %s\n", what);
  exit(1);
}

static void start(const char* path, size_t bytes) {
  static char source[1 << 20];
  FILE* file = fopen(path, "r");
  expect(file != NULL, path);
  const size_t length = fread(source, 1, sizeof source, file);
  fclose(file);
  const char* text = source;
  program = clCreateProgramWithSource(context, 1, &text, &length, NULL);
  expect(clBuildProgram(program, 1, &device, "", NULL, NULL) == CL_SUCCESS, "the source");
  memory = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, NULL);
}

static void copy_in(size_t offset, const void* data, size_t bytes) {
  expect(clEnqueueWriteBuffer(queue, memory, CL_TRUE, offset, bytes, data, 0, NULL, NULL) == CL_SUCCESS, "an input");
}

static void copy_out(size_t offset, void* data, size_t bytes) {
  expect(clEnqueueReadBuffer(queue, memory, CL_TRUE, offset, bytes, data, 0, NULL, NULL) == CL_SUCCESS, "an output");
}

static void launch(const kiln_launch* step) {
  cl_kernel kernel = clCreateKernel(program, step->kernel, NULL);
  for (cl_uint i = 0; i < step->operand_count; ++i) {
    const cl_uint offset = (cl_uint)(step->operand_offsets[i] / 64);
    clSetKernelArg(kernel, 2 * i, sizeof(cl_mem), (const void*)&memory);
    clSetKernelArg(kernel, 2 * i + 1, sizeof offset, &offset);
  }
  const size_t all = step->groups * step->threads;
  const cl_int status = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &all, &step->threads, 0, NULL, NULL);
  expect(status == CL_SUCCESS, step->kernel);
}

static void check_gemm(void) {
  const float factors[] = {2, -1};
  const float a[] = {1, 2, 3, 4};
  const float b[] = {5, 6, 7, 8};
  float c[] = {1, 2, 3, 4};
  start("opencl/gemm.cl", GEMM_MEMORY_BYTES);
  copy_in(GEMM_INPUT_ALPHA, &factors[0], sizeof(float));
  copy_in(GEMM_INPUT_BETA, &factors[1], sizeof(float));
  copy_in(GEMM_INPUT_A, a, sizeof a);
  copy_in(GEMM_INPUT_B, b, sizeof b);
  copy_in(GEMM_INPUT_C, c, sizeof c);
  for (size_t i = 0; i < GEMM_LAUNCH_COUNT; ++i) launch(&gemm_launches[i]);
  copy_out(GEMM_OUTPUT_C, c, sizeof c);
  expect(c[0] == 37 && c[1] == 42 && c[2] == 83 && c[3] == 96, "gemm");
}

static void check_argsort(void) {
  const float x[] = {3, 1, 2, 9, 8, 7};
  const int64_t expected[] = {1, 2, 0, 2, 1, 0};
  int64_t positions[6] = {0};
  start("opencl/argsort.cl", ARGSORT_MEMORY_BYTES);
  copy_in(ARGSORT_CONSTANTS, argsort_constants, sizeof argsort_constants);
  copy_in(ARGSORT_INPUT_X, x, sizeof x);
  for (size_t i = 0; i < ARGSORT_LAUNCH_COUNT; ++i) launch(&argsort_launches[i]);
  copy_out(ARGSORT_OUTPUT_POSITIONS, positions, sizeof positions);
  for (int i = 0; i < 6; ++i) expect(positions[i] == expected[i], "argsort");
}

static void check_nms(void) {
  const float boxes[] = {0, 0, 1, 1, 0, 0, 1, 1, 5, 5, 6, 6};
  const float scores[] = {0.5f, 0.9f, 0.6f};
  int64_t selected[6] = {0};
  int64_t count = 0;
  start("opencl/nms.cl", NMS_MEMORY_BYTES);
  copy_in(NMS_INPUT_BOXES, boxes, sizeof boxes);
  copy_in(NMS_INPUT_SCORES, scores, sizeof scores);
  for (size_t i = 0; i < NMS_LAUNCH_COUNT; ++i) launch(&nms_launches[i]);
  copy_out(NMS_OUTPUT_SELECTED_SIZE0, &count, sizeof count);
  copy_out(NMS_OUTPUT_SELECTED, selected, sizeof selected);
  expect(count == 2 && selected[2] == 1 && selected[5] == 2, "nms");
}

int main(int argc, char** argv) {
  cl_platform_id platform = NULL;
  expect(argc == 2 && chdir(argv[1]) == 0, "the folder");
  expect(clGetPlatformIDs(1, &platform, NULL) == CL_SUCCESS, "the platform");
  expect(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS, "the device");
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueue(context, device, 0, NULL);
  check_gemm();
  check_argsort();
  check_nms();
  return 0;
}
