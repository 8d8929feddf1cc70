#include "archive/header.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/error.hpp"

namespace ftorch::safetensors {
namespace {

using Json = nlohmann::json;
constexpr const char* kMetadata = "__metadata__";

}  // namespace

std::string to_json(const Header& header) {
  std::string text = c10::str("{", Json(kMetadata).dump(), ":", Json(header.metadata).dump());
  for (const auto& [name, dtype, shape, offsets] : header.items) {
    const std::string key = Json(name).dump(-1, ' ', false, Json::error_handler_t::ignore);
    const bool has_control = std::ranges::any_of(name, [](uint8_t letter) { return letter < ' '; });
    FTORCH_REQUIRE(Json::parse(key) == name && !has_control && name != kMetadata, "the name '",
                   name, "' cannot be saved: it must be UTF-8 text with no control characters");
    const nlohmann::ordered_json item{
        {"dtype", dtype}, {"shape", shape}, {"data_offsets", offsets}};
    text += c10::str(",", key, ":", item.dump());
  }
  return text + "}";
}

Header from_json(const std::string& text) {
  const auto integers = [](const Json& list) {
    FTORCH_REQUIRE(list.is_array() && std::all_of(list.begin(), list.end(),
                                                  std::mem_fn(&Json::is_number_unsigned)),
                   "not a list of counts");
    return list.get<std::vector<int64_t>>();
  };
  Header header;
  const Json root = Json::parse(text);
  for (const auto& [name, value] : root.get_ref<const Json::object_t&>()) {
    if (name == kMetadata) {
      value.get_to(header.metadata);
    } else {
      header.items.push_back({name, value.at("dtype").get<std::string>(),
                              integers(value.at("shape")), integers(value.at("data_offsets"))});
    }
  }
  return header;
}

}  // namespace ftorch::safetensors
