// An elementwise call, spelled out in the few primitives that have vector loops.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "graph/view.hpp"

namespace ftorch::graph {

struct Call;

// Comparisons give 0 or 1, and kSelect takes anything but 0 as true.
enum class Primitive {
  kLoad,
  kNumber,
  kLibrary,
  kCopy,
  kAbs,
  kSqrt,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kLarger,
  kSmaller,
  kLess,
  kLessOrEqual,
  kEqual,
  kUnequal,
  kSelect,
};

struct Term {
  Primitive primitive;
  std::array<int, 3> operands{-1, -1, -1};  // earlier terms
  View view{};                              // kLoad, in the shape of the target
  double number = 0;                        // kNumber
  void* function = nullptr;                 // kLibrary
};

// target = terms[result], element by element.
struct Statement {
  View target;
  c10::ScalarType kind;  // of the arithmetic: real32 or real64
  std::vector<Term> terms;
  int result = 0;
};

// Nothing if the call isn't elementwise, or has kinds or options with no loops.
std::optional<std::vector<Statement>> to_statements(const Call& call);

}  // namespace ftorch::graph
