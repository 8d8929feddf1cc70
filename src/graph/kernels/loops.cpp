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

template <Primitive kPrimitive>
struct Single {
  static constexpr int kArity = arity(kPrimitive);
  static auto of(auto x, auto y, auto z) { return evaluate<kPrimitive>(x, y, z); }
};

template <Primitive kInner, Primitive kOuter, bool kIsSwapped = false>
struct Pair {
  static constexpr int kArity = 3;
  static auto of(auto x, auto y, auto z) {
    const auto inner = evaluate<kInner>(x, y, z);
    return kIsSwapped ? evaluate<kOuter>(z, inner, z) : evaluate<kOuter>(inner, z, z);
  }
};

template <class Real, class Formula, unsigned kScalars>
void run_formula(const Instruction& instruction, const Block& block, int64_t count) {
  const auto operand = [&](int i) {
    const Real* start = block.at<const Real>(instruction.in[i < Formula::kArity ? i : 0]);
    return [start, first = *start, is_scalar = i >= Formula::kArity || kScalars >> i & 1](
               int64_t element) { return is_scalar ? first : start[element]; };
  };
  const auto x = operand(0), y = operand(1), z = operand(2);
  Real* out = block.at<Real>(instruction.out);
#pragma GCC ivdep
  for (int64_t i = 0; i < count; ++i) out[i] = Formula::of(x(i), y(i), z(i));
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

template <class Formula>
Instruction::Loop loop_of(c10::ScalarType kind, unsigned scalars) {
  return [&]<unsigned... kScalars>(std::integer_sequence<unsigned, kScalars...>) {
    return kind == c10::kFloat
               ? std::array{simd::widest<&run_formula<float, Formula, kScalars>>()...}[scalars]
               : std::array{simd::widest<&run_formula<double, Formula, kScalars>>()...}[scalars];
  }(std::make_integer_sequence<unsigned, 1 << Formula::kArity>());
}

// Calls choose<primitive>(), for a primitive from kFirst to kLast.
template <Primitive kFirst, Primitive kLast>
Instruction::Loop with_constant(Primitive primitive, auto choose) {
  if constexpr (kFirst < kLast) {
    constexpr auto kNext = static_cast<Primitive>(static_cast<int>(kFirst) + 1);
    if (primitive != kFirst) return with_constant<kNext, kLast>(primitive, choose);
  }
  return choose.template operator()<kFirst>();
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
  return with_constant<Primitive::kCopy, Primitive::kSelect>(
      primitive,
      [&]<Primitive kPrimitive>() { return loop_of<Single<kPrimitive>>(kind, scalars); });
}

Instruction::Loop pair_loop(Primitive inner, Primitive outer, bool is_swapped, c10::ScalarType kind,
                            unsigned scalars) {
  using enum Primitive;
  return with_constant<kAdd, kMultiply>(inner, [&]<Primitive kInner>() {
    // The others commute.
    if (is_swapped && outer == kSubtract)
      return loop_of<Pair<kInner, kSubtract, true>>(kind, scalars);
    return with_constant<kAdd, kMultiply>(
        outer, [&]<Primitive kOuter>() { return loop_of<Pair<kInner, kOuter>>(kind, scalars); });
  });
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
