// OpenCL 1.2, found at run time so that a machine without a driver can still run CPU modules.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <type_traits>

namespace kiln::runtime::opencl {

#define KILN_OPENCL_FUNCTIONS(F) \
  F(clBuildProgram);             \
  F(clCreateBuffer);             \
  F(clCreateCommandQueue);       \
  F(clCreateContext);            \
  F(clCreateImage);              \
  F(clCreateKernel);             \
  F(clCreateProgramWithBinary);  \
  F(clCreateProgramWithSource);  \
  F(clEnqueueCopyBufferToImage); \
  F(clEnqueueFillBuffer);        \
  F(clEnqueueMapBuffer);         \
  F(clEnqueueNDRangeKernel);     \
  F(clEnqueueReadBuffer);        \
  F(clEnqueueUnmapMemObject);    \
  F(clEnqueueWriteBuffer);       \
  F(clFinish);                   \
  F(clFlush);                    \
  F(clGetDeviceIDs);             \
  F(clGetDeviceInfo);            \
  F(clGetEventInfo);             \
  F(clGetEventProfilingInfo);    \
  F(clGetKernelInfo);            \
  F(clGetKernelWorkGroupInfo);   \
  F(clGetPlatformIDs);           \
  F(clGetPlatformInfo);          \
  F(clGetProgramBuildInfo);      \
  F(clGetProgramInfo);           \
  F(clReleaseCommandQueue);      \
  F(clReleaseContext);           \
  F(clReleaseEvent);             \
  F(clReleaseKernel);            \
  F(clReleaseMemObject);         \
  F(clReleaseProgram);           \
  F(clSetKernelArg)

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name.
#define KILN_DECLARE(function) decltype(&::function) function = nullptr
  KILN_OPENCL_FUNCTIONS(KILN_DECLARE);
#undef KILN_DECLARE

  std::string problem;  ///< Why the functions cannot be called, as a clause; or empty.
};

/// From the first library that has a platform. It stays loaded, because drivers leave threads running.
const Api& api();

/// For example "CL_OUT_OF_RESOURCES (-5)".
std::string describe_status(cl_int status);

/// Throws `Error`. `action` completes "cannot ...".
[[noreturn]] void fail(cl_int status, const std::string& action);

inline void check(cl_int status, const char* action) {
  if (status != CL_SUCCESS) fail(status, action);
}

struct Release {
  void operator()(cl_command_queue queue) const { api().clReleaseCommandQueue(queue); }
  void operator()(cl_context context) const { api().clReleaseContext(context); }
  void operator()(cl_event event) const { api().clReleaseEvent(event); }
  void operator()(cl_kernel kernel) const { api().clReleaseKernel(kernel); }
  void operator()(cl_mem buffer) const { api().clReleaseMemObject(buffer); }
  void operator()(cl_program program) const { api().clReleaseProgram(program); }
};

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;
template <typename Handle>
using Shared = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// Calls a `clCreate...` function, whose last parameter receives the status.
template <typename Function, typename... Arguments>
auto create(const char* action, Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  Owned<decltype(function(arguments..., &status))> object(function(arguments..., &status));
  check(status, action);
  return object;
}

/// Calls a `clGet...Info` function for a value of a fixed size.
template <typename Value, typename Function, typename... Arguments>
Value query(Function function, Arguments... arguments) {
  Value value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): the value may be a handle.
  check(function(arguments..., sizeof(Value), &value, nullptr), "query the driver");
  return value;
}

/// Negative if the command has failed, or if the driver cannot say.
inline cl_int status_of(cl_event event) {
  cl_int status = CL_SUCCESS;
  const cl_int asked = api().clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, nullptr);
  return asked == CL_SUCCESS ? status : asked;
}

/// Like `query`, for text, without the spaces that some drivers pad it with.
template <typename Function, typename... Arguments>
std::string query_text(Function function, Arguments... arguments) {
  size_t bytes = 0;
  check(function(arguments..., 0, nullptr, &bytes), "query the driver");
  std::string text(bytes + 1, '\0');
  check(function(arguments..., text.size(), text.data(), nullptr), "query the driver");
  text.erase(text.find('\0'));
  text.erase(text.find_last_not_of(" \n") + 1);
  return text.erase(0, text.find_first_not_of(" \n"));
}

}  // namespace kiln::runtime::opencl
