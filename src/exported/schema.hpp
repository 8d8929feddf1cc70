// The small parts of torch.export's JSON schema (torch/_export/serde/schema.py).
#pragma once

#include <ATen/core/ivalue.h>

#include <nlohmann/json.hpp>

namespace ftorch::exported {

using Json = nlohmann::json;

// Fails for text that is nested too deeply to walk.
Json parse(std::string_view text);
// Fails unless this is a version of the schema that these readers know.
void check_version(const Json& program);

// A union is an object with one member.
std::pair<std::string_view, const Json&> tagged(const Json& choice);
const Json::array_t& items(const Json& list);
std::string text_of(const Json& text);
int64_t integer_of(const Json& integer);

at::ScalarType kind_of(const Json& code);
// An argument that names no value of the graph.
c10::IValue literal_of(const Json& argument, at::Device device);

// Replaces one kind by another, wherever the JSON names it.
void replace_kind(Json& json, at::ScalarType from, at::ScalarType to);

}  // namespace ftorch::exported
