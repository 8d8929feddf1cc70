// Arithmetic that writes down a statement's terms, so that formulas read as formulas.
#pragma once

#include "graph/kernels/statement.hpp"
#include "graph/kernels/vector_math.hpp"

namespace ftorch::graph {

// A term, or a number that becomes one when it meets a term.
class Expression {
 public:
  Expression(double number) : number_(number) {}
  Expression(Statement& statement, Term term)
      : statement_(&statement), index_(static_cast<int>(statement.terms.size())) {
    statement.terms.push_back(std::move(term));
  }

  // Null for a number.
  Statement* statement() const { return statement_; }
  bool is(double number) const { return statement_ == nullptr && number_ == number; }
  int index_in(Statement& statement) const {
    return statement_
               ? index_
               : Expression(statement, {.primitive = Primitive::kNumber, .number = number_}).index_;
  }

 private:
  Statement* statement_ = nullptr;
  int index_ = 0;
  double number_ = 0;
};

// Thrown by a formula for a call that it cannot spell.
struct NoFormula {};

inline Expression apply(Primitive primitive, std::initializer_list<Expression> operands,
                        const char* library_name = nullptr) {
  const auto term = std::ranges::find_if(operands, &Expression::statement);
  if (term == operands.end()) throw NoFormula();
  Statement& statement = *term->statement();
  Term added{primitive};
  std::ranges::transform(operands, added.operands.begin(),
                         [&](const Expression& operand) { return operand.index_in(statement); });
  if (library_name) {
    added.function = vector_function(library_name, statement.kind == c10::kDouble);
    if (added.function == nullptr) throw NoFormula();
  }
  return {statement, std::move(added)};
}

// clang-format off
using E = Expression;
inline E operator-(E x) { return apply(Primitive::kMultiply, {x, -1}); }
inline E operator+(E x, E y) { return apply(Primitive::kAdd, {x, y}); }
inline E operator-(E x, E y) { return apply(Primitive::kSubtract, {x, y}); }
inline E operator*(E x, E y) { return x.is(1) ? y : y.is(1) ? x : apply(Primitive::kMultiply, {x, y}); }
inline E operator/(E x, E y) { return apply(Primitive::kDivide, {x, y}); }
inline E operator<(E x, E y) { return apply(Primitive::kLess, {x, y}); }
inline E operator<=(E x, E y) { return apply(Primitive::kLessOrEqual, {x, y}); }
inline E operator>(E x, E y) { return y < x; }
inline E operator>=(E x, E y) { return y <= x; }
inline E equal(E x, E y) { return apply(Primitive::kEqual, {x, y}); }
inline E unequal(E x, E y) { return apply(Primitive::kUnequal, {x, y}); }
inline E abs(E x) { return apply(Primitive::kAbs, {x}); }
inline E sqrt(E x) { return apply(Primitive::kSqrt, {x}); }
inline E larger(E x, E y) { return apply(Primitive::kLarger, {x, y}); }
inline E smaller(E x, E y) { return apply(Primitive::kSmaller, {x, y}); }
inline E select(E condition, E yes, E no) { return apply(Primitive::kSelect, {condition, yes, no}); }
// A function of C's mathematics library.
inline E library(const char* name, E x) { return apply(Primitive::kLibrary, {x}, name); }
// clang-format on

}  // namespace ftorch::graph
