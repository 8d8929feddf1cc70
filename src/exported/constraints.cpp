#include "exported/constraints.hpp"

#include <torch/csrc/api/include/torch/jit.h>

#include <charconv>

#include "core/error.hpp"
#include "exported/schema.hpp"
#include "tensor/describe.hpp"

namespace ftorch::exported {
namespace {

// Far beyond any size, and far from overflowing.
constexpr int64_t kLargestFactor = int64_t{1} << 30;

bool skip(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

}  // namespace

// Reads SymPy's spelling, such as "Add(Symbol('s0', integer=True), Integer(1))".
Constraints::Size Constraints::parse_size(std::string_view& text, int depth) {
  const std::string_view whole = text.substr(0, 200);
  const auto require = [&](bool condition) {
    FTORCH_REQUIRE(condition, "an input has the size ", whole, ", which is not supported");
  };
  Size size;
  if (skip(text, "Integer(")) {
    require(std::from_chars(text.begin(), text.end(), size.shift).ec == std::errc());
  } else if (skip(text, "Symbol('")) {
    size = {std::string(text.substr(0, text.find('\''))), 1, 0};
  } else {
    const bool is_sum = skip(text, "Add(");
    require((is_sum || skip(text, "Mul(")) && depth < 4);
    Size left = parse_size(text, depth + 1);
    require(skip(text, ", "));
    Size right = parse_size(text, depth + 1);
    if (left.symbol.empty()) std::swap(left, right);
    require(right.symbol.empty() && text.starts_with(')'));
    size = {left.symbol, left.scale * (is_sum ? 1 : right.shift),
            is_sum ? left.shift + right.shift : left.shift * right.shift};
  }
  require(text.find(')') != text.npos && (size.symbol.empty() || size.scale > 0) &&
          size.scale < kLargestFactor && size.shift < kLargestFactor &&
          size.shift > -kLargestFactor);
  text.remove_prefix(text.find(')') + 1);
  return size;
}

Constraints::Constraints(const Json& program, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const Json& meta = program.at("graph_module").at("graph").at("tensor_values").at(name);
    Input& input = inputs_.emplace_back(Input{name, kind_of(meta.at("dtype")), {}});
    for (const Json& size : items(meta.at("sizes"))) {
      const auto [form, value] = tagged(size);
      const std::string expression = form == "as_int" ? "" : text_of(value.at("expr_str"));
      std::string_view rest = expression;
      input.shape.push_back(form == "as_int" ? Size{"", 0, integer_of(value)}
                                             : parse_size(rest, 0));
    }
  }
  for (const auto& [symbol, range] : program.at("range_constraints").items()) {
    const Json &least = range.at("min_val"), &most = range.at("max_val");
    // As in PyTorch, a least size of 2 only means that 0 and 1 were not traced apart.
    ranges_[symbol] = {least.is_null() || least <= 2 ? 0 : integer_of(least),
                       most.is_null() ? INT64_MAX : integer_of(most)};
  }
  if (!program.contains("guards_code")) return;
  for (const Json& guard : items(program.at("guards_code"))) add_guard(text_of(guard));
}

// A guard is a line of Python about the inputs' sizes, which TorchScript can run.
void Constraints::add_guard(const std::string& text) {
  // Others are about nested or constant inputs, or strides.
  const bool is_about_sizes = text.find(".size()[") != text.npos && text.find("][") == text.npos &&
                              text.find(".stride(") == text.npos;
  if (!is_about_sizes) return;
  FTORCH_REQUIRE(text.size() < 1000 && text.find_first_of("\n\r;#") == text.npos,
                 "it has a condition on its inputs that is not supported: ", text.substr(0, 100));
  guards_.push_back(
      {text,
       torch::jit::compile("def holds(L: Dict[str, Tensor]) -> bool:\n  return " + text + "\n")});
}

void Constraints::check(at::TensorList given) const {
  FTORCH_REQUIRE(given.size() == inputs_.size(), "the model takes ",
                 counted(inputs_.size(), "input"), ", but was given ", given.size());
  std::map<std::string_view, int64_t> values;
  c10::Dict<std::string, at::Tensor> by_name;
  for (size_t i = 0; i < given.size(); ++i) {
    const auto& [name, kind, shape] = inputs_[i];
    by_name.insert(name, given[i]);
    FTORCH_REQUIRE(given[i].scalar_type() == kind && given[i].dim() == std::ssize(shape),
                   "the input '", name, "' must be ", ftorch::describe(kind), ", with ",
                   counted(shape.size(), "dimension"));
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      const auto& [symbol, scale, shift] = shape[dim];
      const int64_t size = given[i].size(dim);
      const auto require = [&](bool condition, const auto&... wanted) {
        FTORCH_REQUIRE(condition, "the ", ordinal(dim), " dimension of the input '", name,
                       "' has size ", size, ", but the model was exported for ", wanted...);
      };
      if (symbol.empty()) {
        require(size == shift, shift, dim == 0 ? "; export it with dynamic_shapes" : "");
        continue;
      }
      const auto [known, is_first] = values.emplace(symbol, (size - shift) / scale);
      const int64_t value = known->second;
      require((size - shift) % scale == 0, "sizes in steps of ", scale, " from ", shift);
      require((size - shift) / scale == value, "sizes that agree with an earlier dimension");
      const auto range = ranges_.find(symbol);
      if (!is_first || range == ranges_.end()) continue;
      const auto [least, most] = range->second;
      require(value >= least, "at least ", static_cast<double>(least) * scale + shift);
      require(value <= most, "at most ", static_cast<double>(most) * scale + shift);
    }
  }
  for (const auto& [text, code] : guards_) {
    FTORCH_REQUIRE(code->run_method("holds", by_name).toBool(),
                   "the model was exported for inputs with ", text);
  }
}

std::string Constraints::describe() const {
  std::string text;
  for (const auto& [name, kind, shape] : inputs_) {
    std::vector<std::string> sizes;
    for (const auto& [symbol, scale, shift] : shape) {
      sizes.push_back(symbol.empty()
                          ? c10::str(shift)
                          : (scale == 1 ? "" : c10::str(scale, "*")) + symbol +
                                (shift == 0 ? "" : c10::str(shift > 0 ? "+" : "", shift)));
    }
    text +=
        c10::str("input ", name, ": ", ftorch::describe(kind), " [", c10::Join(", ", sizes), "]\n");
  }
  return text;
}

}  // namespace ftorch::exported
