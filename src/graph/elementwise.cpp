#include <ATen/Parallel.h>

#include <optional>

#include "core/simd.hpp"
#include "graph/kernels.hpp"

namespace ftorch::graph {
namespace {

// Formulas of two operands x and y, and a number c.
constexpr auto kCopy = [](auto x, auto, auto) { return x; };
constexpr auto kAdd = [](auto x, auto y, auto c) { return x + c * y; };
constexpr auto kSub = [](auto x, auto y, auto c) { return x - c * y; };
constexpr auto kReversedSub = [](auto x, auto y, auto c) { return y - c * x; };
constexpr auto kMul = [](auto x, auto y, auto) { return x * y; };
constexpr auto kDiv = [](auto x, auto y, auto) { return x / y; };
constexpr auto kNeg = [](auto x, auto, auto) { return -x; };
constexpr auto kRelu = [](auto x, auto, auto) { return x < 0 ? 0 : x; };
constexpr auto kLeakyRelu = [](auto x, auto, auto c) { return x > 0 ? x : x * c; };
constexpr auto kThresholdBackward = [](auto x, auto y, auto c) { return y <= c ? 0 : x; };
constexpr auto kLeakyReluBackward = [](auto x, auto y, auto c) { return y > 0 ? x : x * c; };
constexpr auto kTanhBackward = [](auto x, auto y, auto) { return x * (1 - y * y); };
constexpr auto kSigmoidBackward = [](auto x, auto y, auto) { return x * (1 - y) * y; };

template <class Real>
struct Operand {
  Address<Real> address;  // of no buffer for a number
  Real number;
  const Real* in(std::byte* const* buffers) const {
    return address.buffer == kNoBuffer ? &number : address.in(buffers);
  }
};

template <class Real, auto kFormula>
void run_range(const StridedLoop<3>& loop, int64_t begin, int64_t end, Real* out_base,
               const Real* x_base, const Real* y_base, Real c) {
  const int64_t out_step = loop.run_strides()[0];
  const int64_t x_step = loop.run_strides()[1];
  const int64_t y_step = loop.run_strides()[2];
  loop.for_each_run(begin, end, [&](const auto& offsets, int64_t count) {
    Real* out = out_base + offsets[0];
    const Real *x = x_base + offsets[1], *y = y_base + offsets[2];
    // Inlined with constant steps, so that the common cases become vector loops.
    const auto run = [&](int64_t out_stride, int64_t x_stride, int64_t y_stride) {
#pragma GCC ivdep
      for (int64_t i = 0; i < count; ++i) {
        out[i * out_stride] = kFormula(x[i * x_stride], y[i * y_stride], c);
      }
    };
    if (out_step == 1 && x_step == 1 && y_step == 1) return run(1, 1, 1);
    if (out_step == 1 && x_step == 1 && y_step == 0) return run(1, 1, 0);
    if (out_step == 1 && x_step == 0 && y_step == 1) return run(1, 0, 1);
    run(out_step, x_step, y_step);
  });
}

// A view, or else a number.
struct Source {
  View view;
  double number = 0;
};

template <class Real, auto kFormula>
Kernel make_kernel(const View& out, const Source& x, const Source& y, double c) {
  return [loop = StridedLoop<3>(out.shape, {out.strides, broadcast_strides(x.view, out.shape),
                                            broadcast_strides(y.view, out.shape)}),
          run = simd::widest<&run_range<Real, kFormula>>(), out = Address<Real>(out),
          x = Operand<Real>{Address<Real>(x.view), static_cast<Real>(x.number)},
          y = Operand<Real>{Address<Real>(y.view), static_cast<Real>(y.number)},
          c = static_cast<Real>(c)](std::byte* const* buffers) {
    const auto run_part = [&](int64_t begin, int64_t end) {
      run(loop, begin, end, out.in(buffers), x.in(buffers), y.in(buffers), c);
    };
    if (loop.size() <= kGrain) return run_part(0, loop.size());
    at::parallel_for(0, loop.size(), kGrain, run_part);
  };
}

constexpr int kUnused = -1;

// Which of an operator's arguments are x, y and c. Its overloads with more arguments don't match.
struct Row {
  std::string_view name;
  size_t arguments;
  int x, y, c;
  Kernel (*in_single)(const View&, const Source&, const Source&, double);
  Kernel (*in_double)(const View&, const Source&, const Source&, double);
};

template <auto kFormula>
constexpr Row row(std::string_view name, size_t arguments, int x, int y = kUnused,
                  int c = kUnused) {
  return {name, arguments, x, y, c, &make_kernel<float, kFormula>, &make_kernel<double, kFormula>};
}

constexpr Row kRows[] = {
    row<kCopy>("clone", 2, 0),
    row<kCopy>("copy", 3, 1),
    row<kAdd>("add", 3, 0, 1, 2),
    row<kSub>("sub", 3, 0, 1, 2),
    row<kReversedSub>("rsub", 3, 0, 1, 2),
    row<kMul>("mul", 2, 0, 1),
    row<kDiv>("div", 2, 0, 1),
    row<kNeg>("neg", 1, 0),
    row<kRelu>("relu", 1, 0),
    row<kLeakyRelu>("leaky_relu", 2, 0, kUnused, 1),
    row<kThresholdBackward>("threshold_backward", 3, 0, 1, 2),
    row<kLeakyReluBackward>("leaky_relu_backward", 4, 0, 1, 2),
    row<kTanhBackward>("tanh_backward", 2, 0, 1),
    row<kSigmoidBackward>("sigmoid_backward", 2, 0, 1),
};

std::optional<Source> source(const Call& call, int position) {
  if (position == kUnused) return Source();
  const auto& [views, is_list, literal] = call.arguments[position];
  if (literal.isTensor()) return Source{{}, literal.toTensor().item<double>()};
  if (views.empty()) return Source{{}, literal.toScalar().toDouble()};
  if (views[0].kind != call.results[0].kind) return {};
  return Source{views[0]};
}

}  // namespace

Kernel elementwise_kernel(const Call& call) {
  const Row* row = std::ranges::find(kRows, base_name(call), &Row::name);
  if (row == std::end(kRows) || row->arguments != call.arguments.size()) return {};
  return for_result_kind(call, [&]<class Real>(Real) {
    const auto x = source(call, row->x), y = source(call, row->y), c = source(call, row->c);
    if (!x || !y || !c) return Kernel();
    const View& out = call.results[0];
    // In place, an operand that lies differently in the same buffer could overlap the result.
    for (const View& view : {x->view, y->view}) {
      if (view.buffer == out.buffer && (view.byte_offset != out.byte_offset ||
                                        view.shape != out.shape || view.strides != out.strides)) {
        return Kernel();
      }
    }
    return (std::is_same_v<Real, float> ? row->in_single : row->in_double)(out, *x, *y, c->number);
  });
}

Kernel copy_kernel(const View& to, const View& from) {
  return (to.kind == at::kFloat ? kRows[0].in_single : kRows[0].in_double)(to, {from}, {}, 0);
}

}  // namespace ftorch::graph
