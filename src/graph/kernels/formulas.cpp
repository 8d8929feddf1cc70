// The formula of each elementwise ATen operator that plans run directly.
#include <c10/core/WrapDimMinimal.h>

#include <map>
#include <numbers>

#include "graph/kernels/expression.hpp"
#include "graph/trace.hpp"

namespace ftorch::graph {
namespace {

bool is_real(at::ScalarType kind) {
  return kind == at::kFloat || kind == at::kDouble;
}

E load(Statement& statement, const View& view) {
  if (!is_real(view.kind) && view.kind != at::kBool) throw NoFormula();
  const View wide = view.expanded(statement.target.shape);
  // In place, an operand that lies differently in the same buffer could overlap the target.
  if (view.buffer == statement.target.buffer && view != statement.target) throw NoFormula();
  return {statement, {.primitive = Primitive::kLoad, .view = wide}};
}

// A call's arguments, by their position in its schema.
class Arguments {
 public:
  Arguments(const Call& call, Statement& statement) : call_(call), statement_(statement) {}

  E operator[](size_t position) const {
    const Argument& argument = call_.arguments[position];
    return argument.views.empty() ? E(number(position)) : load(statement_, argument.views[0]);
  }
  const c10::IValue& literal(size_t position) const { return call_.arguments[position].literal; }
  bool is_given(size_t position) const {
    const c10::IValue& value = literal(position);
    return !call_.arguments[position].views.empty() ||
           (value.isTensor() ? value.toTensor().defined() : !value.isNone());
  }
  double number(size_t position) const {
    const c10::IValue& value = literal(position);
    if (!value.isScalar() && !value.isTensor()) throw NoFormula();
    const at::Scalar scalar = value.isTensor() ? value.toTensor().item() : value.toScalar();
    if (scalar.isComplex()) throw NoFormula();
    return scalar.toDouble();
  }
  size_t size() const { return call_.arguments.size(); }

 private:
  const Call& call_;
  Statement& statement_;
};

// Beyond these limits the result is 0 or 1 to rounding, and the library's loop turns slow.
E sigmoid(E x) {
  const double limit = x.statement() && x.statement()->kind == at::kFloat ? 87 : 700;
  const E bounded = larger(smaller(-x, limit), -limit);
  return select(x < -limit, 0, 1 / (1 + library("exp", bounded)));
}

E power(E x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 0) return 1;
  if (exponent == 0.5) return sqrt(x);
  if (exponent == -0.5 || exponent == -1 || exponent == -2) return 1 / power(x, -exponent);
  if (exponent == 2 || exponent == 3) return power(x, exponent - 1) * x;
  throw NoFormula();
}

E normal_distribution(E x) {
  return 0.5 * (1 + library("erf", x * (1 / std::numbers::sqrt2)));
}

void require(bool condition) {
  if (!condition) throw NoFormula();
}

using A = const Arguments&;
using Formula = E (*)(A);

// clang-format off
const std::map<std::string_view, Formula> kFormulas = {
    {"clone", [](A a) { return a[0]; }},
    {"_to_copy", [](A a) { return a[0]; }},
    {"copy", [](A a) { return a[1]; }},
    {"fill", [](A a) { return a[1]; }},
    {"full", [](A a) { return a[1]; }},
    {"full_like", [](A a) { return a[1]; }},
    {"scalar_tensor", [](A a) { return a[0]; }},
    {"zero", [](A) { return E(0); }},
    {"zeros", [](A) { return E(0); }},
    {"zeros_like", [](A) { return E(0); }},
    {"new_zeros", [](A) { return E(0); }},
    {"ones", [](A) { return E(1); }},
    {"ones_like", [](A) { return E(1); }},

    {"add", [](A a) { return a[0] + a[2] * a[1]; }},
    {"sub", [](A a) { return a[0] - a[2] * a[1]; }},
    {"rsub", [](A a) { return a[1] - a[2] * a[0]; }},
    {"mul", [](A a) { return a[0] * a[1]; }},
    {"div", [](A a) { return require(a.size() == 2), a[0] / a[1]; }},
    {"neg", [](A a) { return -a[0]; }},
    {"reciprocal", [](A a) { return 1 / a[0]; }},
    {"abs", [](A a) { return abs(a[0]); }},
    {"sgn", [](A a) { const E x = a[0]; return (x > 0) - (x < 0); }},
    {"sqrt", [](A a) { return sqrt(a[0]); }},
    {"rsqrt", [](A a) { return 1 / sqrt(a[0]); }},
    {"pow", [](A a) { return power(a[0], a.number(1)); }},
    {"maximum", [](A a) { return larger(a[0], a[1]); }},
    {"minimum", [](A a) { return smaller(a[0], a[1]); }},
    {"clamp_min", [](A a) { return larger(a[0], a[1]); }},
    {"clamp_max", [](A a) { return smaller(a[0], a[1]); }},
    {"clamp", [](A a) {
       const E x = a.is_given(1) ? larger(a[0], a[1]) : a[0];
       return a.is_given(2) ? smaller(x, a[2]) : x; }},

    {"lt", [](A a) { return a[0] < a[1]; }},
    {"le", [](A a) { return a[0] <= a[1]; }},
    {"gt", [](A a) { return a[0] > a[1]; }},
    {"ge", [](A a) { return a[0] >= a[1]; }},
    {"eq", [](A a) { return equal(a[0], a[1]); }},
    {"ne", [](A a) { return unequal(a[0], a[1]); }},
    {"logical_not", [](A a) { return equal(a[0], 0); }},
    {"logical_and", [](A a) { return select(a[0], unequal(a[1], 0), 0); }},
    {"logical_or", [](A a) { return select(a[0], 1, unequal(a[1], 0)); }},
    {"where", [](A a) { return select(a[0], a[1], a[2]); }},
    {"masked_fill", [](A a) { return select(a[1], a[2], a[0]); }},

    {"relu", [](A a) { return larger(a[0], 0); }},
    {"threshold_backward", [](A a) { return select(a[1] <= a[2], 0, a[0]); }},
    {"leaky_relu", [](A a) { const E x = a[0]; return select(x > 0, x, x * a[1]); }},
    {"leaky_relu_backward", [](A a) { const E g = a[0]; return select(a[1] > 0, g, g * a[2]); }},
    {"tanh_backward", [](A a) { const E y = a[1]; return a[0] * (1 - y * y); }},
    {"sigmoid", [](A a) { return sigmoid(a[0]); }},
    {"sigmoid_backward", [](A a) { const E y = a[1]; return a[0] * (1 - y) * y; }},
    {"silu", [](A a) { const E x = a[0]; return x * sigmoid(x); }},
    {"silu_backward", [](A a) {
       const E x = a[1], s = sigmoid(x);
       return a[0] * s * (1 + x * (1 - s)); }},
    {"gelu", [](A a) {
       require(a.literal(1).toStringRef() == "none");
       const E x = a[0];
       return x * normal_distribution(x); }},
    {"gelu_backward", [](A a) {
       require(a.literal(2).toStringRef() == "none");
       const E x = a[1];
       const double height = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
       return a[0] * (normal_distribution(x) + x * height * library("exp", -0.5 * x * x)); }},
    {"elu", [](A a) {
       const E x = a[0], below = library("expm1", smaller(x, 0) * a[3]);
       return select(x > 0, x * a[2], below * (a.number(1) * a.number(2))); }},
    {"elu_backward", [](A a) {
       const E x = a[5];  // the result, or else the input
       const double depth = a.number(1) * a.number(2);
       const E below = a.literal(4).toBool() ? x + depth
                                             : library("exp", smaller(x, 0) * a[3]) * depth;
       return a[0] * select(x <= 0, below * a[3], a[2]); }},
    {"softplus", [](A a) {
       const E x = a[0], scaled = x * a[1];
       const E smooth = library("log1p", library("exp", smaller(scaled, a[2]))) / a[1];
       return select(scaled > a[2], x, smooth); }},
    {"softplus_backward", [](A a) {
       const E scaled = a[1] * a[2];
       return a[0] * select(scaled > a[3], 1, sigmoid(scaled)); }},
};
// clang-format on

// Operators that share a name with a function of C's mathematics library.
constexpr const char* kLibraryNames[] = {"acos",  "asin", "atan",  "cos", "cosh",
                                         "erf",   "exp",  "expm1", "log", "log10",
                                         "log1p", "sin",  "sinh",  "tan", "tanh"};

// A boolean result is computed in the kind of its real operands.
at::ScalarType arithmetic_kind(const Call& call) {
  const at::ScalarType result = call.results[0].kind;
  if (is_real(result)) return result;
  require(result == at::kBool);
  std::optional<at::ScalarType> kind;
  for (const Argument& argument : call.arguments) {
    // Comparing with a number is done in the tensor's kind, unless the tensor is a scalar too.
    require(!argument.literal.isTensor() ||
            argument.literal.toTensor().unsafeGetTensorImpl()->is_wrapped_number());
    for (const View& view : argument.views) {
      if (view.kind == at::kBool) continue;
      require(is_real(view.kind) && kind.value_or(view.kind) == view.kind);
      kind = view.kind;
    }
  }
  return kind.value_or(at::kFloat);
}

class Speller {
 public:
  explicit Speller(const Call& call) : call_(call), kind_(arithmetic_kind(call)) {}

  std::vector<Statement> spell() {
    const std::string_view name = call_.name();
    const auto in_library = std::ranges::find(kLibraryNames, name);
    if (const auto row = kFormulas.find(name); row != kFormulas.end()) {
      assign(call_.results[0], [&](Statement& s) { return row->second(Arguments(call_, s)); });
    } else if (in_library != std::end(kLibraryNames)) {
      assign(call_.results[0],
             [&](Statement& s) { return library(*in_library, Arguments(call_, s)[0]); });
    } else if (name == "cat" || name == "stack") {
      join(name == "stack");
    } else if (name == "select_backward" || name == "slice_backward") {
      embed(name == "select_backward");
    } else {
      require(name.find("empty") != name.npos);  // which only needs its memory
    }
    return std::move(statements_);
  }

 private:
  template <class Compute>
  void assign(const View& target, Compute compute) {
    Statement statement{target, kind_, {}};
    statement.result = E(compute(statement)).index_in(statement);
    if (target.size() > 0) statements_.push_back(std::move(statement));
  }

  void copy(const View& to, const View& from) {
    assign(to, [&](Statement& statement) { return load(statement, from); });
  }

  int64_t integer(size_t position) const { return call_.arguments[position].literal.toInt(); }
  size_t dimension(size_t position) const {
    return c10::maybe_wrap_dim(integer(position), std::ssize(call_.results[0].shape));
  }

  void join(bool adds_dimension) {
    const size_t dim = dimension(1);
    const View& whole = call_.results[0];
    int64_t start = 0;
    for (const View& part : call_.arguments[0].views) {
      if (part.size() == 0) continue;
      const int64_t length = adds_dimension ? 1 : part.shape[dim];
      copy(adds_dimension ? whole.selected(dim, start) : whole.sliced(dim, start, length), part);
      start += length;
    }
  }

  // Zeros, but for the gradient of one index or slice.
  void embed(bool is_index) {
    require(!call_.arguments[0].views.empty());
    const View &whole = call_.results[0], &part = call_.arguments[0].views[0];
    const size_t dim = dimension(2);
    const int64_t start = integer(3) + (integer(3) < 0 ? whole.shape[dim] : 0);
    require(start >= 0 && part.shape.size() + is_index == whole.shape.size());
    assign(whole, [](Statement&) { return 0; });
    copy(is_index ? whole.selected(dim, start)
                  : whole.sliced(dim, start, part.shape[dim], integer(5)),
         part);
  }

  const Call& call_;
  at::ScalarType kind_;
  std::vector<Statement> statements_;
};

}  // namespace

std::optional<std::vector<Statement>> to_statements(const Call& call) {
  if (!call.op || call.results.size() != 1 || call.results[0].buffer == kNoBuffer) return {};
  try {
    return Speller(call).spell();
  } catch (const NoFormula&) {
    return {};
  }
}

}  // namespace ftorch::graph
