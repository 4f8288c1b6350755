#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "codegen/c/dialect.h"
#include "runtime/abi.h"
#include "support/error.h"

namespace kiln::codegen::c {
namespace {

/// OpenCL lets a float's quotient be off by 2.5 ulp and its root by 3, which makes floor(49 / 7) six. One step of
/// Newton's method mends that. The runtime defines the macro where it can have the device round correctly.
std::string refined_function(Op op, std::string_view name, std::string_view type) {
  constexpr std::string_view text = R"(
static {type} {name}({parameters}) {{
  const {type} rough = {rough};
#ifdef CORRECTLY_ROUNDED
  return rough;
#else
  const {type} rest = fma(-rough, {factor}, a);
  const {type} refined = rough + rest / {slope};
  return rest != 0.0f && isfinite(refined) ? refined : rough;
#endif
}}
)";
  const bool divides = op == Op::divide;
  return fmt::format(text, fmt::arg("type", type), fmt::arg("name", name),
                     fmt::arg("parameters", fmt::format("{} a", type) + (divides ? fmt::format(", {} b", type) : "")),
                     fmt::arg("rough", divides ? "a / b" : "sqrt(a)"), fmt::arg("factor", divides ? "b" : "rough"),
                     fmt::arg("slope", divides ? "b" : "(rough + rough)"));
}

/// Intel's compiler finds its own instruction in the plain form; elsewhere 16-bit products take half the registers.
/// Clang's SPIR targets define the macros of Arm's extensions whatever the device has.
std::string dot_function(std::string_view name, std::string_view word, std::string_view byte) {
  constexpr std::string_view text = R"(
static int {name}({word} a, int b, int total) {{
  const {byte}4 x = as_{byte}4(a);
  const char4 y = as_char4(b);
#if defined(cl_arm_integer_dot_product_accumulate_int8) && !defined(__SPIR__) && {is_signed}
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable
  return arm_dot_acc(x, y, total);
#elif defined(cl_arm_integer_dot_product_int8) && !defined(__SPIR__) && {is_signed}
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
  return total + arm_dot(x, y);
#elif defined(cl_khr_integer_dot_product) && defined(__opencl_c_integer_dot_product_input_4x8bit)
  return total + dot(x, y);
#elif defined(cl_intel_subgroups)
  return total + x.s0 * y.s0 + x.s1 * y.s1 + x.s2 * y.s2 + x.s3 * y.s3;
#else
  const int4 products = convert_int4(convert_short4(x) * convert_short4(y));
  return total + products.s0 + products.s1 + products.s2 + products.s3;
#endif
}}
)";
  return fmt::format(text, fmt::arg("name", name), fmt::arg("word", word), fmt::arg("byte", byte),
                     fmt::arg("is_signed", byte == "char" ? 1 : 0));
}

/// Given an index of elements, Mesa scales it in 64 bits, which takes several instructions and registers for each load.
constexpr std::string_view vector_macro = R"(
#define VECTOR_AT(type, array, first) (*(__global type*)((__global char*)(array) + (first) * (int)sizeof *(array)))
)";

class OpenCl final : public Dialect {
 public:
  explicit OpenCl(GpuFamily family) : family_(family) {}

  [[nodiscard]] Vocabulary vocabulary() const override {
    return {.task = "get_group_id(0)",
            .thread = "get_local_id(0)",
            .barrier = "barrier(CLK_LOCAL_MEM_FENCE);",
            .global_barrier = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);",
            .shared = "__local __attribute__((aligned(16)))",
            .long_suffix = "L",
            // Mesa ignores `#pragma unroll 1`.
            .unknown_one = family_ == GpuFamily::mali ? "(int)get_work_dim()" : ""};
  }

  std::string type_name(Type type) override {
    if (type.is_vector()) return fmt::format("{}{}", type_name(type.element()), type.lanes);
    if (type == float16) extensions_.insert("cl_khr_fp16");
    if (type == float64) extensions_.insert("cl_khr_fp64");
    if (type.is_bool()) return "bool";
    if (type.is_float()) return type.bits == 16 ? "half" : (type.bits == 32 ? "float" : "double");
    const std::string sign = type.is_signed() ? "" : "u";
    return sign + (type.bits == 8 ? "char" : (type.bits == 16 ? "short" : (type.bits == 32 ? "int" : "long")));
  }

  std::string heading(const Kernel& kernel, std::vector<Parameter>& parameters, Identifiers& identifiers) override {
    std::string text = fmt::format("__attribute__((reqd_work_group_size({}, 1, 1)))\n", kernel.threads);
    if (kernel.sub_group > 1) {
      extensions_.insert({"cl_intel_subgroups", "cl_intel_required_subgroup_size"});
      text += fmt::format("__attribute__((intel_reqd_sub_group_size({})))\n", kernel.sub_group);
    }
    std::vector<std::string> arguments;
    std::vector<std::string> images;
    for (auto& [name, type, is_written, is_shared, is_texture, definition] : parameters) {
      const std::string pointer = fmt::format("__global {}{}*", is_written ? "" : "const ", type_name(type));
      const std::string buffer = identifiers.fresh(name + "_buffer");
      const std::string offset = identifiers.fresh(name + "_offset");
      arguments.push_back(fmt::format("\n    {} {}{}, uint {}", pointer, is_shared ? "" : "restrict ", buffer, offset));
      if (is_texture) images.push_back("\n    __read_only image2d_t " + name);
      if (!is_texture)
        definition = fmt::format("{} {} = {} + (size_t){} * {};", pointer, name, buffer, offset,
                                 abi::buffer_alignment / type.bytes());
    }
    arguments.insert(arguments.end(), images.begin(), images.end());
    // Intel's CPU runtime runs only the first thread of a kernel that differs between threads by nothing but blocks of
    // 16-bit values. On a GPU a sub-group is in step anyway.
    const auto is_half = [](const Parameter& parameter) { return parameter.is_written && parameter.type == float16; };
    const bool needs_barrier =
        kernel.sub_group > 1 && kernel.threads == kernel.sub_group && std::ranges::any_of(parameters, is_half);
    return text + fmt::format("__kernel void {}({}) {{\n{}", kernel.name, fmt::join(arguments, ","),
                              needs_barrier ? "  sub_group_barrier(0);\n" : "");
  }

  [[nodiscard]] std::string preamble() const override {
    std::string text = "// OpenCL C 1.2, generated by Kiln.\n#pragma OPENCL FP_CONTRACT OFF\n";
    for (const std::string& extension : extensions_) {
      // Intel's extensions are always on, and its compilers warn about pragmas for some of them.
      if (extension.starts_with("cl_khr")) text += fmt::format("#pragma OPENCL EXTENSION {} : enable\n", extension);
    }
    // cl_intel_vec_len_hint marks Intel's CPU runtime, which takes ten times as long to compile `fma` of halves.
    // A sum that has overflowed must stay infinite there too, to be noticed, even if a product overflows the other way.
    if (extensions_.contains("cl_khr_fp16")) {
      text +=
          "#ifdef cl_intel_vec_len_hint\n"
          "#define HALF_FMA(a, b, c) (isinf(c) && isfinite(a) && isfinite(b) ? (c) : (a) * (b) + (c))\n"
          "#else\n#define HALF_FMA(a, b, c) fma(a, b, c)\n#endif\n";
    }
    for (const std::string& definition : functions_) text += definition;
    return text;
  }

  [[nodiscard]] std::vector<std::string> extensions() const override {
    return {extensions_.begin(), extensions_.end()};
  }

  [[nodiscard]] bool computes_half(Op /*op*/) const override { return true; }

  [[nodiscard]] bool divides_exactly(Type type) const override { return type.element() != float32; }

  std::string function(Op op, Type type) override {
    if ((op == Op::divide || op == Op::sqrt) && !divides_exactly(type)) {
      std::string refined = fmt::format("refined_{}_{}", op == Op::divide ? "divide" : "sqrt", type_name(type));
      functions_.insert(refined_function(op, refined, type_name(type)));
      return refined;
    }
    if (op == Op::dot) {
      std::string dot = "dot_" + type_name({type.kind, 8});
      functions_.insert(dot_function(dot, type_name(type), type_name({type.kind, 8})));
      return dot;
    }
    switch (op) {
      // Devices without a fused instruction emulate `fma`, very slowly. But Intel's compiler splits a `mad` of halves.
      case Op::fma: return type.element() == float16 ? "HALF_FMA" : "mad";
      case Op::abs: return "fabs";
      case Op::round: return "rint";
      default: return std::string(name(op));
    }
  }

  Code reinterpret(Type type, const Code& value) override { return call(type, "as_" + type_name(type), {value}); }

  [[nodiscard]] bool computes_vectors(Type type) const override {
    return !type.is_bool() && ((2 <= type.lanes && type.lanes <= 4) || type.lanes == 8 || type.lanes == 16);
  }

  /// Mesa splits `vload` and `vstore` into scalars, so aligned parts are better unless they are short.
  [[nodiscard]] bool moves_vector(Type type, const Expr& first) const override {
    constexpr int64_t shortest_part = 8;
    const bool has_aligned_part =
        type.bytes() > shortest_part && (first * type.element().bytes() % shortest_part).is(0);
    return computes_vectors(type) && (is_aligned(type, first) || !has_aligned_part);
  }

  Code vector(Type type, const std::vector<Code>& lanes) override {
    Code code = call(type, "(" + type_name(type) + ")", lanes);
    code.precedence = Precedence::prefix;
    return code;
  }

  [[nodiscard]] Code lane(const Code& vector, int64_t position) const override {
    return postfix(vector.type.element(), vector, fmt::format(".s{:x}", position));
  }

  Code load_vector(Type type, const Address& address) override {
    if (address.is_aligned) return dereference(type, "const ", address);
    return call(type, fmt::format("vload{}", type.lanes), {Code(int32, "0"), address.pointer()});
  }

  Code store_vector(const Address& address, const Code& value) override {
    if (address.is_aligned) return dereference(value.type, "", address) << " = " << value;
    return call({}, fmt::format("vstore{}", value.type.lanes), {value, Code(int32, "0"), address.pointer()});
  }

  Code load_texel(Type type, std::string_view texture, const Code& column, const Code& row) override {
    const Code place = vector(int32.with_lanes(2), {column, row});
    return reinterpret(type, call(uint32.with_lanes(4), "read_imageui", {Code({}, texture), place}));
  }

  Code block_load(Type type, std::string_view buffer, const Code& first) override {
    if (!moves_blocks(type)) return own_element(type, buffer, first);
    const Type word = word_for(type);
    const Code address = block_address("const " + type_name(word.element()), buffer, first);
    return reinterpret(type, call(word, block_function("read", type), {address}));
  }

  Code block_store(std::string_view buffer, const Code& first, const Code& value) override {
    if (!moves_blocks(value.type)) return own_element(value.type, buffer, first) << " = " << value;
    const Type word = word_for(value.type);
    const Code address = block_address(type_name(word), buffer, first);
    return call({}, block_function("write", value.type), {address, reinterpret(word, value)});
  }

  Code shuffle(const Code& value, const Code& thread) override {
    if (value.type.is_float() || value.type.bits >= 32) {
      return call(value.type, "intel_sub_group_shuffle", {value, thread});
    }
    return prefix(value.type, "(" + type_name(value.type) + ")", shuffle(prefix(int32, "(int)", value), thread));
  }

  Code matrix_dot(const std::vector<Code>& /*operands*/) override {
    fail_internally("an OpenCL kernel has a matrix operation");
  }

 private:
  Code dereference(Type type, std::string_view qualifier, const Address& address) {
    if (!address.is_shared && address.has_int_offsets) {
      functions_.insert(std::string(vector_macro));
      return call(type, "VECTOR_AT", {Code({}, type_name(type)), Code({}, address.array), address.first});
    }
    const std::string_view space = address.is_shared ? "__local" : "__global";
    return prefix(type, fmt::format("*({} {}{}*)", space, qualifier, type_name(type)), address.pointer());
  }

  static bool moves_blocks(Type type) { return type.bits == 16 || type.bits == 32; }
  static Type word_for(Type type) { return {TypeKind::unsigned_int, type.bits, type.lanes}; }

  static Code own_element(Type type, std::string_view buffer, const Code& first) {
    return subscript(type, buffer, infix(first, "+", Code(uint32, "get_sub_group_local_id()")));
  }

  static Code block_address(std::string_view word, std::string_view buffer, const Code& first) {
    return prefix({}, fmt::format("(__global {}*)&", word), subscript({}, buffer, first));
  }

  std::string block_function(std::string_view verb, Type type) {
    if (type.bits == 16) extensions_.insert("cl_intel_subgroups_short");
    return fmt::format("intel_sub_group_block_{}{}{}", verb, type.bits == 16 ? "_us" : "",
                       type.is_vector() ? std::to_string(type.lanes) : "");
  }

  GpuFamily family_;
  std::set<std::string> extensions_;
  std::set<std::string> functions_;
};

}  // namespace

std::unique_ptr<Dialect> opencl_dialect(GpuFamily family) { return std::make_unique<OpenCl>(family); }

}  // namespace kiln::codegen::c
