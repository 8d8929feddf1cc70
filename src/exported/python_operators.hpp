// The arithmetic that an exported graph does on sizes, with Python's meaning.
#pragma once

#include <ATen/core/stack.h>

#include <cmath>
#include <map>

#include "core/error.hpp"

namespace ftorch::exported {

// Doubles hold every size exactly.
struct PythonOperator {
  enum class Gives { kLikeOperands, kInteger, kReal, kFlag };
  Gives gives;
  double (*formula)(double x, double y);

  void operator()(torch::jit::Stack& stack) const {
    const auto number = [](const c10::IValue& value) { return value.toScalar().toDouble(); };
    const double result = formula(number(stack.at(0)), number(stack.back()));
    const auto all_are = [&](auto test) { return std::ranges::all_of(stack, test); };
    const bool is_usual = gives == Gives::kLikeOperands;
    if (gives == Gives::kFlag || (is_usual && all_are(&c10::IValue::isBool))) {
      stack = {result != 0};
    } else if (gives == Gives::kInteger || (is_usual && all_are(&c10::IValue::isInt))) {
      FTORCH_REQUIRE(std::abs(result) <= 0x1p53, "a size in the model's graph comes to ", result);
      stack = {static_cast<int64_t>(result)};
    } else {
      stack = {result};
    }
  }
};

inline const PythonOperator* find_python_operator(std::string_view target) {
  using enum PythonOperator::Gives;
  using D = double;
  static const std::map<std::string_view, PythonOperator> kOperators = {
      {"_operator.add", {kLikeOperands, [](D x, D y) { return x + y; }}},
      {"_operator.sub", {kLikeOperands, [](D x, D y) { return x - y; }}},
      {"_operator.mul", {kLikeOperands, [](D x, D y) { return x * y; }}},
      {"_operator.floordiv", {kLikeOperands, [](D x, D y) { return std::floor(x / y); }}},
      {"_operator.mod", {kLikeOperands, [](D x, D y) { return x - y * std::floor(x / y); }}},
      {"_operator.pow", {kLikeOperands, [](D x, D y) { return std::pow(x, y); }}},
      {"_operator.neg", {kLikeOperands, [](D x, D) { return -x; }}},
      {"_operator.truediv", {kReal, [](D x, D y) { return x / y; }}},
      {"_operator.eq", {kFlag, [](D x, D y) -> D { return x == y; }}},
      {"_operator.ne", {kFlag, [](D x, D y) -> D { return x != y; }}},
      {"_operator.lt", {kFlag, [](D x, D y) -> D { return x < y; }}},
      {"_operator.le", {kFlag, [](D x, D y) -> D { return x <= y; }}},
      {"_operator.gt", {kFlag, [](D x, D y) -> D { return x > y; }}},
      {"_operator.ge", {kFlag, [](D x, D y) -> D { return x >= y; }}},
      {"_operator.and_", {kFlag, [](D x, D y) -> D { return x != 0 && y != 0; }}},
      {"_operator.or_", {kFlag, [](D x, D y) -> D { return x != 0 || y != 0; }}},
      {"torch.sym_not", {kFlag, [](D x, D) -> D { return x == 0; }}},
      {"torch.sym_max", {kLikeOperands, [](D x, D y) { return std::max(x, y); }}},
      {"torch.sym_min", {kLikeOperands, [](D x, D y) { return std::min(x, y); }}},
      {"torch.sym_float", {kReal, [](D x, D) { return x; }}},
      {"torch.sym_int", {kInteger, [](D x, D) { return std::trunc(x); }}},
      {"torch._sym_sqrt", {kReal, [](D x, D) { return std::sqrt(x); }}},
      {"math.trunc", {kInteger, [](D x, D) { return std::trunc(x); }}},
      {"math.floor", {kInteger, [](D x, D) { return std::floor(x); }}},
      {"math.ceil", {kInteger, [](D x, D) { return std::ceil(x); }}},
  };
  const auto found = kOperators.find(target);
  return found == kOperators.end() ? nullptr : &found->second;
}

}  // namespace ftorch::exported
