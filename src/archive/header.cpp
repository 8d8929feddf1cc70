// libtorch installs no JSON library, and a build must need nothing else. But a header is also a
// Python literal, which libtorch's parser reads without evaluating anything.
#include "archive/header.hpp"

#include <torch/csrc/jit/frontend/parser.h>
#include <torch/csrc/jit/frontend/tree_views.h>

#include <algorithm>
#include <bit>
#include <iomanip>
#include <sstream>

#include "core/error.hpp"

namespace ftorch::safetensors {
namespace {

namespace jit = torch::jit;

constexpr std::string_view kMetadata = "__metadata__";

// UTF-8 with no control characters, in which JSON escapes only quotes and backslashes.
bool is_plain_text(std::string_view text) {
  for (size_t i = 0; i < text.size();) {
    const auto lead = static_cast<uint8_t>(text[i++]);
    const int length = std::countl_one(lead);
    if (length == 1 || length > 4) return false;
    uint32_t code = lead & 0x7F >> length;
    for (int more = 1; more < length; ++more) {
      if (i == text.size() || (text[i] & 0xC0) != 0x80) return false;
      code = code << 6 | (text[i++] & 0x3F);
    }
    constexpr uint32_t kLeast[] = {' ', 0, 0x80, 0x800, 0x10000};
    if (code < kLeast[length] || code > 0x10FFFF || code >> 11 == 0xD800 >> 11) return false;
  }
  return true;
}

// Keeps out the rest of Python, on which the parser recurses without limit. Adds line breaks,
// because the parser looks to the end of the line for every token.
std::string as_python(const std::string& json) {
  std::string source;
  int depth = 0;
  bool in_text = false, is_escaped = false;
  char previous = ':';
  for (const char letter : json) {
    if (in_text) {
      in_text = is_escaped || letter != '"';
      is_escaped = !is_escaped && letter == '\\';
    } else if (letter == ' ') {
      continue;
    } else {
      const bool opens = letter == '{' || letter == '[';
      in_text = letter == '"';
      FTORCH_REQUIRE(std::string_view("{}[]\":,0123456789").find(letter) != json.npos &&
                         (!opens || previous == ':') && (!in_text || previous != '"') &&
                         (depth > 0 || source.empty()) && depth <= 3,
                     "unexpected character");
      depth += opens - (letter == '}' || letter == ']');
      previous = letter;
      if (letter == ',') source += '\n';
    }
    source += letter;
  }
  return source;
}

std::map<std::string, jit::Expr> members(const jit::Expr& object) {
  const jit::DictLiteral literal(object);
  std::map<std::string, jit::Expr> found;
  for (size_t i = 0; i < literal.key_inputs().size(); ++i) {
    const std::string key = jit::StringLiteral(literal.key_inputs()[i]).text();
    FTORCH_REQUIRE(found.emplace(key, literal.value_inputs()[i]).second, "repeated key");
  }
  return found;
}

std::vector<int64_t> integers(const jit::Expr& list) {
  std::vector<int64_t> found;
  for (const jit::Expr& item : jit::ListLiteral(list).inputs()) {
    found.push_back(jit::Const(item).asIntegral());
  }
  return found;
}

}  // namespace

std::string to_json(const Header& header) {
  std::ostringstream json;
  json.imbue(std::locale::classic());
  json << '{' << std::quoted(kMetadata);
  for (const char* before = ":{"; const auto& [key, value] : header.metadata) {
    json << std::exchange(before, ",") << std::quoted(key) << ':' << std::quoted(value);
  }
  json << '}';
  for (const auto& [name, dtype, shape, offsets] : header.items) {
    FTORCH_REQUIRE(is_plain_text(name) && name != kMetadata, "the name '", name,
                   "' cannot be saved: it must be UTF-8 text with no control characters");
    json << ',' << std::quoted(name) << R"(:{"dtype":)" << std::quoted(dtype) << R"(,"shape":[)"
         << c10::Join(",", shape) << R"(],"data_offsets":[)" << c10::Join(",", offsets) << "]}";
  }
  json << '}';
  return json.str();
}

Header from_json(const std::string& json) {
  Header header;
  const jit::Expr root = jit::Parser(std::make_shared<jit::Source>(as_python(json))).parseExp();
  for (const auto& [name, value] : members(root)) {
    const auto fields = members(value);
    if (name == kMetadata) {
      for (const auto& [key, text] : fields) header.metadata[key] = jit::StringLiteral(text).text();
    } else {
      header.items.push_back({name, jit::StringLiteral(fields.at("dtype")).text(),
                              integers(fields.at("shape")), integers(fields.at("data_offsets"))});
    }
  }
  return header;
}

}  // namespace ftorch::safetensors
