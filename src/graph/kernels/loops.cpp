#include "graph/kernels/loops.hpp"

#include <cmath>
#include <utility>

#include "core/simd.hpp"
#include "graph/kernels/vector_math.hpp"

namespace ftorch::graph {
namespace {

template <Primitive kPrimitive, class Real>
Real evaluate(Real x, Real y, Real z) {
  using enum Primitive;
  if constexpr (kPrimitive == kCopy) return x;
  if constexpr (kPrimitive == kNegate) return -x;
  if constexpr (kPrimitive == kAbs) return std::abs(x);
  if constexpr (kPrimitive == kSqrt) return std::sqrt(x);
  if constexpr (kPrimitive == kAdd) return x + y;
  if constexpr (kPrimitive == kSubtract) return x - y;
  if constexpr (kPrimitive == kMultiply) return x * y;
  if constexpr (kPrimitive == kDivide) return x / y;
  // NaN if either is, as in PyTorch.
  if constexpr (kPrimitive == kLarger) return (x > y) | (x != x) ? x : y;
  if constexpr (kPrimitive == kSmaller) return (x < y) | (x != x) ? x : y;
  if constexpr (kPrimitive == kLess) return x < y ? 1 : 0;
  if constexpr (kPrimitive == kLessOrEqual) return x <= y ? 1 : 0;
  if constexpr (kPrimitive == kEqual) return x == y ? 1 : 0;
  if constexpr (kPrimitive == kUnequal) return x != y ? 1 : 0;
  return x != 0 ? y : z;
}

constexpr int arity(Primitive primitive) {
  return primitive < Primitive::kAdd ? 1 : primitive < Primitive::kSelect ? 2 : 3;
}

template <class Real, Primitive kPrimitive, unsigned kScalars>
void run_primitive(const Instruction& instruction, const Block& block, int64_t count) {
  const auto operand = [&](int i) {
    const Real* start = block.at<const Real>(instruction.in[i < arity(kPrimitive) ? i : 0]);
    return [start, first = *start, is_scalar = i >= arity(kPrimitive) || kScalars >> i & 1](
               int64_t element) { return is_scalar ? first : start[element]; };
  };
  const auto x = operand(0), y = operand(1), z = operand(2);
  Real* out = block.at<Real>(instruction.out);
#pragma GCC ivdep
  for (int64_t i = 0; i < count; ++i) out[i] = evaluate<kPrimitive>(x(i), y(i), z(i));
}

template <class Real>
void run_library(const Instruction& instruction, const Block& block, int64_t count) {
  vector_code<Real>()->map(instruction.detail, block.at<Real>(instruction.out),
                           block.at<const Real>(instruction.in[0]), count);
}

template <class Real, class Stored, bool kScatters>
void run_strided(const Instruction& instruction, const Block& block, int64_t count) {
  const auto& loop = *static_cast<const StridedLoop<2>*>(instruction.detail);
  Real* packed = block.at<Real>(kScatters ? instruction.in[0] : instruction.out);
  Stored* base = block.at<Stored>(kScatters ? instruction.out : instruction.in[0]);
  const int64_t stride = loop.run_strides()[1];
  loop.for_each_run(block.begin, block.begin + count, [&](const auto& offsets, int64_t length) {
    Stored* spread = base + offsets[1];
    // Inlined with constant steps, so that the common cases become vector loops.
    const auto move = [&](int64_t step) {
#pragma GCC ivdep
      for (int64_t i = 0; i < length; ++i) {
        constexpr bool kIsBool = std::is_same_v<Stored, uint8_t>;
        if (kScatters) spread[i * step] = kIsBool ? packed[i] != 0 : static_cast<Stored>(packed[i]);
        if (!kScatters) packed[i] = static_cast<Real>(spread[i * step]);
      }
    };
    stride == 1 ? move(1) : stride == 0 && !kScatters ? move(0) : move(stride);
    packed += length;
  });
}

template <class Real, Primitive kPrimitive = Primitive::kCopy>
Instruction::Loop choose(Primitive primitive, unsigned scalars) {
  if constexpr (kPrimitive < Primitive::kSelect) {
    constexpr auto kNext = static_cast<Primitive>(static_cast<int>(kPrimitive) + 1);
    if (primitive != kPrimitive) return choose<Real, kNext>(primitive, scalars);
  }
  return [&]<unsigned... kScalars>(std::integer_sequence<unsigned, kScalars...>) {
    return std::array{simd::widest<&run_primitive<Real, kPrimitive, kScalars>>()...}[scalars];
  }(std::make_integer_sequence<unsigned, 1 << arity(kPrimitive)>());
}

template <class Real, bool kScatters>
Instruction::Loop choose_strided(c10::ScalarType stored) {
  if (stored == c10::kBool) return simd::widest<&run_strided<Real, uint8_t, kScatters>>();
  if constexpr (!kScatters) {
    using Other = std::conditional_t<std::is_same_v<Real, float>, double, float>;
    if (c10::elementSize(stored) != sizeof(Real)) return &run_strided<Real, Other, false>;
  }
  return simd::widest<&run_strided<Real, Real, kScatters>>();
}

}  // namespace

Instruction::Loop primitive_loop(Primitive primitive, c10::ScalarType kind, unsigned scalars) {
  const bool single = kind == c10::kFloat;
  if (primitive == Primitive::kLibrary) return single ? &run_library<float> : &run_library<double>;
  return single ? choose<float>(primitive, scalars) : choose<double>(primitive, scalars);
}

Instruction::Loop gather_loop(c10::ScalarType kind, c10::ScalarType stored) {
  return kind == c10::kFloat ? choose_strided<float, false>(stored)
                             : choose_strided<double, false>(stored);
}

Instruction::Loop scatter_loop(c10::ScalarType kind, c10::ScalarType stored) {
  return kind == c10::kFloat ? choose_strided<float, true>(stored)
                             : choose_strided<double, true>(stored);
}

}  // namespace ftorch::graph
