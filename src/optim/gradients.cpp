#include "optim/gradients.hpp"

#include <ATen/ops/where.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <atomic>
#include <bit>

#include "core/simd.hpp"
#include "optim/algorithm.hpp"
#include "optim/device_gradients.hpp"
#include "optim/host.hpp"
#include "optim/inner_product.hpp"
#include "optim/replicas.hpp"

namespace ftorch::optim {
namespace {

bool is_dense_on_host(const at::Tensor& tensor) {
  return is_plain(tensor) && tensor.is_non_overlapping_and_dense();
}

// Calls action(elements, count) for a tensor that is dense on the host.
template <class Action>
auto with_elements(const at::Tensor& tensor, Action action) {
  void* data = tensor.mutable_data_ptr();
  return tensor.scalar_type() == at::kDouble ? action(static_cast<double*>(data), tensor.numel())
                                             : action(static_cast<float*>(data), tensor.numel());
}

// Adding 1 to an exponent carries into the sign bit only for an infinity or a NaN.
template <class Real>
bool are_finite(const Real* elements, int64_t count) {
  using Bits = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;
  constexpr auto kExponent = std::bit_cast<Bits>(std::numeric_limits<Real>::infinity());
  constexpr auto kOne = std::bit_cast<Bits>(std::numeric_limits<Real>::min());
  const auto carry = [&](int64_t i) {
    return (std::bit_cast<Bits>(elements[i]) & kExponent) + kOne;
  };
  // One core reads several stretches of memory at once much faster than it reads one.
  constexpr int kStretches = 4;
  const int64_t length = count / (16 * kStretches) * 16;
  Bits carries = 0;
  for (int64_t i = 0; i < length; ++i) {
    for (int stretch = 0; stretch < kStretches; ++stretch) carries |= carry(stretch * length + i);
  }
  for (int64_t i = kStretches * length; i < count; ++i) carries |= carry(i);
  return std::countl_one(carries) == 0;
}

template <class Real>
double sum_of_squares(const Real* elements, int64_t count) {
  return inner_product(elements, elements, count);
}

template <class Visit>
void for_each_gradient(const Optimizer& optimizer, Visit visit) {
  const c10::AutoGradMode no_grad(false);
  for (const Optimizer::Entry& entry : optimizer.entries()) {
    at::Tensor& gradient = entry.parameter->variable().mutable_grad();
    if (gradient.defined() && gradient.numel() > 0) visit(gradient);
  }
}

// Replaces each element x of every gradient with formula(x), on scalars or on a tensor.
template <class Formula>
void transform_gradients(const Optimizer& optimizer, Formula formula) {
  const bool are_shared = has_shared_gradients(optimizer);
  const bool were_reduced = optimizer.replicas() && optimizer.replicas()->are_reduced();
  for_each_gradient(optimizer, [&](at::Tensor& gradient) {
    if (are_shared || !is_dense_on_host(gradient)) {
      gradient = formula(gradient.to_dense());
      return;
    }
    with_elements(gradient, [&](auto* elements, int64_t count) {
      in_parallel(count, [&](int64_t begin, int64_t end) {
        std::transform(elements + begin, elements + end, elements + begin, formula);
      });
    });
  });
  if (were_reduced) optimizer.replicas()->mark_reduced();
}

void multiply_gradients(const Optimizer& optimizer, double factor) {
  transform_gradients(optimizer, [factor]<class Value>(Value x) {
    if constexpr (std::floating_point<Value>) {
      return x * static_cast<Value>(factor);
    } else {
      return x.mul(factor);
    }
  });
}

// Checks a call's arguments, and combines the ranks' gradients if there are several.
void begin_clipping(const Optimizer& optimizer, const char* call, c10::ArrayRef<double> arguments,
                    c10::function_ref<void()> check) {
  optimizer.replicas() ? (void)optimizer.replicas()->reduce(call, check, arguments) : check();
}

// Relative to the largest element, so that no power overflows.
double scaled_norm(const Optimizer& optimizer, double norm_type) {
  double largest = 0;
  for_each_gradient(optimizer, [&](const at::Tensor& gradient) {
    const auto magnitude = gradient.to_dense().abs().max().item<double>();
    if (magnitude > largest || std::isnan(magnitude)) largest = magnitude;
  });
  if (largest == 0 || !std::isfinite(largest) || std::isinf(norm_type)) return largest;
  double sum = 0;
  for_each_gradient(optimizer, [&](const at::Tensor& gradient) {
    const at::Tensor wide = gradient.to_dense().to(working_kind(gradient));
    sum += wide.abs().div(largest).pow(norm_type).sum().item<double>();
  });
  return largest * std::pow(sum, 1 / norm_type);
}

double total_norm(const Optimizer& optimizer, double norm_type) {
  bool is_direct = norm_type == kEuclidean;
  const double on_device = is_direct ? norm_on_device(optimizer) : NAN;
  if (std::isnormal(on_device * on_device)) return on_device;
  double sum = 0;
  for_each_gradient(optimizer, [&](const at::Tensor& gradient) {
    is_direct = is_direct && is_dense_on_host(gradient);
    if (!is_direct) return;
    sum += with_elements(gradient, []<class Real>(const Real* elements, int64_t count) {
      static const auto widest = simd::widest<&sum_of_squares<Real>>();
      return widest(elements, count);
    });
  });
  return is_direct && std::isnormal(sum) ? std::sqrt(sum) : scaled_norm(optimizer, norm_type);
}

}  // namespace

bool has_shared_gradients(const Optimizer& optimizer) {
  c10::SmallVector<const void*, 64> addresses;
  for_each_gradient(optimizer, [&](const at::Tensor& gradient) {
    if (is_dense_on_host(gradient)) addresses.push_back(gradient.const_data_ptr());
  });
  std::ranges::sort(addresses);
  return std::ranges::adjacent_find(addresses) != addresses.end();
}

bool is_finite(const at::Tensor& gradient) {
  if (!is_dense_on_host(gradient)) return gradient.to_dense().isfinite().all().item<bool>();
  return with_elements(gradient, []<class Real>(const Real* elements, int64_t count) {
    static const auto widest = simd::widest<&are_finite<Real>>();
    std::atomic<bool> finite = true;
    in_parallel(count, [&](int64_t begin, int64_t end) {
      if (!widest(elements + begin, end - begin)) finite = false;
    });
    return finite.load();
  });
}

double clip_grad_norm(const Optimizer& optimizer, double max_norm, double norm_type) {
  begin_clipping(optimizer, "torch_optim_clip_grad_norm", {max_norm, norm_type}, [&] {
    FTORCH_REQUIRE(max_norm >= 0, "max_norm must be at least 0, not ", max_norm);
    FTORCH_REQUIRE(norm_type > 0, "norm_type must be above 0, not ", norm_type);
  });
  const double norm = total_norm(optimizer, norm_type);
  const double factor = max_norm / (norm + 1e-6);
  // An infinite norm gives the factor 0, which turns an infinite element into NaN.
  if (factor < 1) multiply_gradients(optimizer, factor);
  return norm;
}

void clip_grad_value(const Optimizer& optimizer, double clip_value) {
  begin_clipping(optimizer, "torch_optim_clip_grad_value", clip_value, [&] {
    FTORCH_REQUIRE(clip_value >= 0, "clip_value must be at least 0, not ", clip_value);
  });
  transform_gradients(optimizer, [clip_value]<class Value>(Value x) {
    if constexpr (std::floating_point<Value>) {
      const auto limit = static_cast<Value>(clip_value);
      return std::isfinite(x) ? std::clamp(x, -limit, limit) : x;
    } else {
      return at::where(x.isfinite(), x.clamp(-clip_value, clip_value), x);
    }
  });
}

void scale_gradients(const Optimizer& optimizer, double factor) {
  if (optimizer.replicas() && !optimizer.replicas()->accepts_factor(factor)) return;
  kFinite.require("the factor", factor);
  multiply_gradients(optimizer, factor);
}

}  // namespace ftorch::optim
