// Elementwise operations on several operands.
#include <ATen/ops/full.h>
#include <ATen/ops/pow.h>
#include <ATen/ops/result_type.h>
#include <ATen/ops/where.h>

#include "core/devices.hpp"
#include "operations/direct.hpp"
#include "operations/formulas.hpp"
#include "tensor/describe.hpp"

namespace ftorch {
namespace {

// Read without ATen, which a recording would see.
at::Scalar number_in(const at::Tensor& number) {
  if (number.dtype() == at::kDouble) return *number.const_data_ptr<double>();
  if (number.dtype() == at::kBool) return *number.const_data_ptr<bool>();
  return *number.const_data_ptr<int64_t>();
}

struct Pair {
  Pair(at::Tensor left, at::Tensor right) : x(std::move(left)), y(std::move(right)) {
    require_broadcastable(x.sizes(), y.sizes());
    if (is_number(x) && is_number(y)) x = x.clone();  // keeps its 64 bits
    if (is_number(y) && y.is_floating_point()) x = as_real(std::move(x));
    if (is_number(x) && x.is_floating_point()) y = as_real(std::move(y));
  }

  // For a result that is real whatever the operands are.
  Pair& real() {
    if (x.is_floating_point() || y.is_floating_point()) return *this;
    at::Tensor& converted = is_number(x) ? y : x;
    converted = as_real(converted);
    return *this;
  }

  // For an operator whose GPU kernel takes no number from the host.
  Pair& together() {
    const at::Device device = is_number(x) ? y.device() : x.device();
    if (runs_host_loops(device) || !(is_number(x) || is_number(y))) return *this;
    const auto options = at::TensorOptions(at::result_type(x, y)).device(device);
    for (at::Tensor* operand : {&x, &y}) {
      if (is_number(*operand)) *operand = at::full({}, number_in(*operand), options);
    }
    return *this;
  }

  at::Tensor x, y;
};

at::Tensor power(const Pair& pair, Operands& in) {
  if (is_number(pair.y)) return pair.x.pow(in(1, "exponent").number());
  return is_number(pair.x) ? at::pow(in(0, "base").number(), pair.y) : pair.x.pow(pair.y);
}

at::Tensor sign(const Pair& pair) {
  const auto& [a, b] = pair;
  if (a.is_floating_point() || b.is_floating_point()) return a.copysign(b);
  return at::where(b.ge(0), a.abs(), a.abs().neg());
}

at::Tensor extremum(at::Tensor (at::Tensor::*choose)(const at::Tensor&) const, Operands& in) {
  at::Tensor result = in(0, "a1").tensor();
  size_t position = 1;
  for (const char* name : {"a2", "a3", "a4"}) {
    const Operand next = in(position++, name);
    if (position > 2 && !next.is_given()) continue;
    const Pair pair = Pair(result, next.tensor()).together();
    result = (pair.x.*choose)(pair.y);
  }
  return result;
}

at::Tensor merge(Operands& in) {
  at::Tensor chosen = in(0, "tsource").tensor();
  const at::Tensor other = in(1, "fsource").tensor(), mask = in(2, "mask").mask();
  if (is_number(chosen) && is_number(other) && !runs_host_loops(mask.device())) {
    chosen = at::full({}, number_in(chosen), chosen.options().device(mask.device()));
  }
  const Pair pair = Pair(chosen, other).together();
  require_broadcastable(pair.x.sizes(), mask.sizes());
  require_broadcastable(pair.y.sizes(), mask.sizes());
  return at::where(mask, pair.x, pair.y);
}

at::Tensor clamp(Operands& in) {
  const Operand low = in(1, "min"), high = in(2, "max");
  FTORCH_REQUIRE(low.is_given() || high.is_given(), "min or max must be given");
  at::Tensor x = in(0, "operand").tensor();
  const auto limits = [&](auto read) {
    using Limit = std::optional<decltype(read(low))>;
    const Limit lowest = low.is_given() ? Limit(read(low)) : Limit();
    const Limit highest = high.is_given() ? Limit(read(high)) : Limit();
    return x.clamp(lowest, highest);
  };
  if ((low.is_given() && !low.is_number()) || (high.is_given() && !high.is_number())) {
    return limits([&](const Operand& limit) {
      const Pair pair = Pair(x, limit.tensor()).together();
      x = pair.x;
      return pair.y;
    });
  }
  FTORCH_REQUIRE(low.real_or(-INFINITY) <= high.real_or(INFINITY), "min is ",
                 low.real_or(-INFINITY), ", which is not at or below max, ",
                 high.real_or(INFINITY));
  return limits([&](const Operand& limit) {
    if (!limit.is_integer()) x = as_real(x);
    return limit.number();
  });
}

}  // namespace

at::Tensor arithmetic(int32_t operation, Operands& in) {
  const auto read = [&] {
    at::Tensor left = in(0, "left operand").tensor();
    return Pair(std::move(left), in(1, "right operand").tensor());
  };
  const auto apply = [](const Pair& pair, at::Tensor (at::Tensor::*method)(const at::Tensor&)
                                              const) { return (pair.x.*method)(pair.y); };
  switch (operation) {
    case FTORCH_BINARY_ADD:
    case FTORCH_BINARY_SUB:
    case FTORCH_BINARY_MUL:
    case FTORCH_BINARY_TRUEDIV: {
      Pair pair = read();
      if (operation == FTORCH_BINARY_TRUEDIV) pair.real();
      return basic_arithmetic(operation, std::move(pair.x), std::move(pair.y));
    }
    case FTORCH_BINARY_POW:
      return power(read(), in);
    case FTORCH_BINARY_LT:
      return apply(read(), &at::Tensor::lt);
    case FTORCH_BINARY_LE:
      return apply(read(), &at::Tensor::le);
    case FTORCH_BINARY_GT:
      return apply(read(), &at::Tensor::gt);
    case FTORCH_BINARY_GE:
      return apply(read(), &at::Tensor::ge);
    case FTORCH_BINARY_EQ:
      return apply(read(), &at::Tensor::eq);
    case FTORCH_BINARY_NE:
      return apply(read(), &at::Tensor::ne);
    case FTORCH_BINARY_AND:
    case FTORCH_BINARY_OR:
      return apply(
          {in(0, "left operand").mask(), in(1, "right operand").mask()},
          operation == FTORCH_BINARY_AND ? &at::Tensor::logical_and : &at::Tensor::logical_or);
    case FTORCH_BINARY_ATAN2:
      return apply(read().real().together(), &at::Tensor::atan2);
    case FTORCH_BINARY_SIGN:
      return sign(read().together());
    case FTORCH_BINARY_MIN:
      return extremum(&at::Tensor::minimum, in);
    case FTORCH_BINARY_MAX:
      return extremum(&at::Tensor::maximum, in);
    case FTORCH_BINARY_MERGE:
      return merge(in);
    case FTORCH_UNARY_CLAMP:
      return clamp(in);
  }
  return {};
}

}  // namespace ftorch
