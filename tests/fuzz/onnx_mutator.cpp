// Changes one field of a model at a time. Changing bytes would mostly break the lengths in front of them, and so never
// get past the parser.
#include <onnx/onnx_pb.h>

#include <array>
#include <climits>
#include <cmath>
#include <cstring>
#include <random>
#include <string>
#include <vector>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed);

namespace kiln::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

/// One value of a message. `index` is -1 unless the field is repeated.
struct Place {
  Message* message;
  const FieldDescriptor* field;
  int index;
};

class Mutator {
 public:
  Mutator(Message& model, unsigned seed) : random_(seed) { collect(model); }

  void mutate() {
    if (places_.empty()) return;
    const Place place = pick(places_);
    const auto& reflection = *place.message->GetReflection();
    if (place.index >= 0 && one_in(6)) {
      reflection.SwapElements(place.message, place.field, place.index,
                              reflection.FieldSize(*place.message, place.field) - 1);
      if (one_in(2)) reflection.RemoveLast(place.message, place.field);
    } else if (one_in(24)) {
      reflection.ClearField(place.message, place.field);
    } else {
      change(place, /*appends=*/place.index >= 0 && one_in(5));
    }
  }

 private:
  void collect(Message& message) {
    constexpr int most_elements = 64;
    const auto& reflection = *message.GetReflection();
    std::vector<const FieldDescriptor*> fields;
    reflection.ListFields(message, &fields);
    for (const FieldDescriptor* field : fields) {
      const int count = field->is_repeated() ? std::min(reflection.FieldSize(message, field), most_elements) : 1;
      for (int index = 0; index < count; ++index) {
        const Place place{&message, field, field->is_repeated() ? index : -1};
        places_.push_back(place);
        if (field->message_type() != nullptr) collect(inner(place));
      }
    }
  }

  static Message& inner(const Place& place) {
    const auto& reflection = *place.message->GetReflection();
    return place.index < 0 ? *reflection.MutableMessage(place.message, place.field)
                           : *reflection.MutableRepeatedMessage(place.message, place.field, place.index);
  }

  static std::string text(const Place& place) {
    const auto& reflection = *place.message->GetReflection();
    return place.index < 0 ? reflection.GetString(*place.message, place.field)
                           : reflection.GetRepeatedString(*place.message, place.field, place.index);
  }

  void change(const Place& place, bool appends) {
    using Reflection = google::protobuf::Reflection;
    const Reflection& reflection = *place.message->GetReflection();
    const auto store = [&]<typename Value>(
                           const Value& value, void (Reflection::*set)(Message*, const FieldDescriptor*, Value) const,
                           void (Reflection::*set_repeated)(Message*, const FieldDescriptor*, int, Value) const,
                           void (Reflection::*add)(Message*, const FieldDescriptor*, Value) const) {
      if (appends) return (reflection.*add)(place.message, place.field, value);
      if (place.index < 0) return (reflection.*set)(place.message, place.field, value);
      (reflection.*set_repeated)(place.message, place.field, place.index, value);
    };
    switch (place.field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        return store(static_cast<int32_t>(integer()), &Reflection::SetInt32, &Reflection::SetRepeatedInt32,
                     &Reflection::AddInt32);
      case FieldDescriptor::CPPTYPE_INT64:
        return store(integer(), &Reflection::SetInt64, &Reflection::SetRepeatedInt64, &Reflection::AddInt64);
      case FieldDescriptor::CPPTYPE_FLOAT:
        return store(real(), &Reflection::SetFloat, &Reflection::SetRepeatedFloat, &Reflection::AddFloat);
      case FieldDescriptor::CPPTYPE_STRING:
        return store(other_text(place), &Reflection::SetString, &Reflection::SetRepeatedString, &Reflection::AddString);
      case FieldDescriptor::CPPTYPE_MESSAGE:
        if (appends) reflection.AddMessage(place.message, place.field)->CopyFrom(inner(place));
        return;
      default: return;
    }
  }

  /// Names must meet other names, and raw data must keep its length.
  std::string other_text(const Place& place) {
    std::string value = text(place);
    if (place.field->name() == "raw_data" && value.size() >= sizeof(int64_t)) {
      const int64_t element = integer();
      std::memcpy(&value[random_() % (value.size() / sizeof element) * sizeof element], &element, sizeof element);
      return value;
    }
    const Place& other = pick(places_);
    if (other.field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) return text(other);
    const size_t size = value.size();
    value.resize(size + 32);
    value.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(value.data()), size, value.size()));
    return value;
  }

  int64_t integer() {
    if (!one_in(3)) return static_cast<int64_t>(random_() % 32) - 4;
    if (one_in(3)) return pick(std::array<int64_t, 4>{INT64_MAX, INT64_MIN, INT32_MAX, INT32_MIN});
    const int64_t magnitude = (int64_t{1} << random_() % 63) - static_cast<int64_t>(random_() % 2);
    return one_in(4) ? -magnitude : magnitude;
  }

  float real() { return pick(std::array{0.F, -1.F, 0.5F, 3.F, 1e-30F, 1e9F, 1e30F, -1e30F, INFINITY, NAN}); }

  bool one_in(unsigned count) { return random_() % count == 0; }

  template <typename Values>
  Values::value_type pick(const Values& values) {
    return values[random_() % values.size()];
  }

  std::minstd_rand random_;
  std::vector<Place> places_;
};

}  // namespace
}  // namespace kiln::fuzz

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  onnx::ModelProto model;
  if (seed % 8 == 0 || !model.ParseFromArray(data, static_cast<int>(size)))
    return LLVMFuzzerMutate(data, size, max_size);
  kiln::fuzz::Mutator(model, seed).mutate();
  return model.SerializeToArray(data, static_cast<int>(max_size)) ? model.ByteSizeLong() : size;
}
