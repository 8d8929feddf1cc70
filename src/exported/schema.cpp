#include "exported/schema.hpp"

#include "core/error.hpp"

namespace ftorch::exported {
namespace {

constexpr int64_t kMajorVersion = 8;
constexpr int kDeepest = 200;

// By their codes, from 1.
constexpr at::ScalarType kKinds[] = {
    at::kByte,          at::kChar,  at::kShort,   at::kInt,         at::kLong,
    at::kHalf,          at::kFloat, at::kDouble,  at::kComplexHalf, at::kComplexFloat,
    at::kComplexDouble, at::kBool,  at::kBFloat16};
constexpr at::MemoryFormat kMemoryFormats[] = {
    at::MemoryFormat::Contiguous, at::MemoryFormat::ChannelsLast, at::MemoryFormat::ChannelsLast3d,
    at::MemoryFormat::Preserve};
constexpr int64_t kStridedLayout = 7;

template <class Item, size_t kCount>
Item by_code(const Item (&table)[kCount], const Json& code, const char* noun) {
  const int64_t number = integer_of(code);
  FTORCH_REQUIRE(number >= 1 && std::cmp_less_equal(number, kCount), "it uses ", noun, " number ",
                 number, ", which is not supported");
  return table[number - 1];
}

void check_depth(const Json& json, int depth) {
  FTORCH_REQUIRE(depth < kDeepest, "its JSON is nested more than ", kDeepest, " deep");
  if (!json.is_structured()) return;
  for (const Json& member : json) check_depth(member, depth + 1);
}

// JSON has no numbers for these.
double real_of(const Json& real) {
  if (real == "Infinity") return INFINITY;
  if (real == "-Infinity") return -INFINITY;
  return real == "NaN" ? NAN : real.get<double>();
}

template <class Read>
auto list_of(const Json& list, Read read) {
  c10::List<decltype(read(list))> values;
  for (const Json& item : items(list)) values.push_back(read(item));
  return values;
}

}  // namespace

Json parse(std::string_view text) {
  Json json = Json::parse(text);
  check_depth(json, 0);
  return json;
}

void check_version(const Json& program) {
  const Json& version = program.at("schema_version");
  FTORCH_REQUIRE(version.at("major") == kMajorVersion, "its schema version is ",
                 version.at("major"), ".", version.at("minor"), ", and only ", kMajorVersion,
                 ".x is known; export it again with the torch that this library was built against");
}

std::pair<std::string_view, const Json&> tagged(const Json& choice) {
  const auto& members = choice.get_ref<const Json::object_t&>();
  FTORCH_REQUIRE(members.size() == 1, "an argument has ", counted(members.size(), "form"));
  return {members.begin()->first, members.begin()->second};
}

const Json::array_t& items(const Json& list) {
  return list.get_ref<const Json::array_t&>();
}

std::string text_of(const Json& text) {
  return text.get<std::string>();
}

int64_t integer_of(const Json& integer) {
  FTORCH_REQUIRE(integer.is_number_integer(), "it has ", integer.type_name(), " for an integer");
  return integer.get<int64_t>();
}

at::ScalarType kind_of(const Json& code) {
  return by_code(kKinds, code, "the dtype");
}

c10::IValue literal_of(const Json& argument, at::Device device) {
  const auto [form, value] = tagged(argument);
  if (form == "as_none") return {};
  if (form == "as_int") return integer_of(value);
  if (form == "as_float") return real_of(value);
  if (form == "as_bool") return value.get<bool>();
  if (form == "as_string") return text_of(value);
  if (form == "as_ints") return list_of(value, integer_of);
  if (form == "as_floats") return list_of(value, real_of);
  if (form == "as_bools") return list_of(value, [](const Json& flag) { return flag.get<bool>(); });
  if (form == "as_strings") return list_of(value, text_of);
  if (form == "as_scalar_type") return kind_of(value);
  if (form == "as_memory_format") return by_code(kMemoryFormats, value, "the memory format");
  if (form == "as_layout" && value == kStridedLayout) return at::kStrided;
  if (form == "as_device") return device;
  FTORCH_REQUIRE(form == "as_complex", "it has an argument ", form, ", which is not supported");
  return c10::complex<double>(real_of(value.at("real")), real_of(value.at("imag")));
}

void replace_kind(Json& json, at::ScalarType from, at::ScalarType to) {
  if (!json.is_structured()) return;
  const auto code = [](at::ScalarType kind) {
    return std::ranges::find(kKinds, kind) - kKinds + 1;
  };
  for (const char* key : {"dtype", "as_scalar_type"}) {
    if (json.contains(key) && json[key] == code(from)) json[key] = code(to);
  }
  for (Json& member : json) replace_kind(member, from, to);
}

}  // namespace ftorch::exported
