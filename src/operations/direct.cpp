#include "operations/direct.hpp"

#include <ATen/EmptyTensor.h>
#include <c10/core/GradMode.h>

#include <functional>

#include "core/simd.hpp"
#include "ftorch/operations.h"
#include "graph/interceptor.hpp"
#include "graph/plan_cache.hpp"
#include "operations/direct_history.hpp"
#include "operations/formulas.hpp"

namespace ftorch {
namespace {

constexpr int64_t kMostElements = 32768;  // beyond which libtorch uses its threads

// Whether nothing but autograd has a say in what libtorch does with this tensor.
bool is_ordinary(const at::Tensor& x) {
  constexpr c10::DispatchKeySet kKeys{c10::DispatchKey::CPU, c10::DispatchKey::ADInplaceOrView,
                                      c10::DispatchKey::AutogradCPU, c10::DispatchKey::AutocastCPU};
  return x.key_set() == kKeys && (x.dtype() == at::kFloat || x.dtype() == at::kDouble);
}

bool has_tangent(const at::Tensor& x) {
  return x.unsafeGetTensorImpl()->autograd_meta() != nullptr && x._fw_grad(0).defined();
}

// Whether `x` is one value for every element of `other`.
bool is_spread_over(const at::Tensor& x, const at::Tensor& other) {
  return x.numel() == 1 && x.dim() <= other.dim();
}

template <class Real>
Real value_of(const at::Tensor& number) {
  const void* data = number.const_data_ptr();
  return number.dtype() == at::kDouble ? static_cast<Real>(*static_cast<const double*>(data))
                                       : static_cast<Real>(*static_cast<const int64_t*>(data));
}

// libtorch would convert the number by a call of its own, now and again in backward.
template <class Real>
void give_kind(at::Tensor& number) {
  const Real value = value_of<Real>(number);
  number = at::Tensor(at::detail::empty_cpu({}, c10::CppTypeToScalarType<Real>::value));
  *static_cast<Real*>(number.mutable_data_ptr()) = value;
}

template <class Real, class Combine>
void combine_all(Real* __restrict out, int64_t count, const at::Tensor* x, const at::Tensor* y) {
  const auto *a = static_cast<const Real*>(x->const_data_ptr()),
             *b = static_cast<const Real*>(y->const_data_ptr());
  if (x->numel() == 1) {
    for (int64_t i = 0; i < count; ++i) out[i] = Combine()(*a, b[i]);
  } else if (y->numel() == 1) {
    for (int64_t i = 0; i < count; ++i) out[i] = Combine()(a[i], *b);
  } else {
    for (int64_t i = 0; i < count; ++i) out[i] = Combine()(a[i], b[i]);
  }
}

// `mold` is dense, and each operand has its layout or one element.
template <class Real, class Combine>
at::Tensor loop(const at::Tensor& mold, const at::Tensor& x, const at::Tensor& y, Combine) {
  static const auto widest = simd::widest<&combine_all<Real, Combine>>();
  const at::Tensor result(
      at::detail::empty_strided_cpu(mold.sizes(), mold.strides(), mold.scalar_type()));
  widest(static_cast<Real*>(result.mutable_data_ptr()), mold.numel(), &x, &y);
  return result;
}

// Undefined if libtorch must do it.
template <class Real>
at::Tensor directly(int32_t operation, at::Tensor& x, at::Tensor& y) {
  for (at::Tensor* operand : {&x, &y}) {
    if (is_number(*operand) && operand->dtype() != at::kBool) give_kind<Real>(*operand);
  }
  const at::Tensor& mold = is_spread_over(x, y) ? y : x;
  const bool are_alike = is_spread_over(x, y) || is_spread_over(y, x) ||
                         (x.sizes() == y.sizes() && x.strides() == y.strides());
  if (!are_alike || !is_ordinary(x) || !is_ordinary(y) || x.dtype() != y.dtype() ||
      mold.numel() > kMostElements || !mold.is_non_overlapping_and_dense() || has_tangent(x) ||
      has_tangent(y)) {
    return {};
  }
  switch (operation) {
    case FTORCH_BINARY_ADD:
      return loop<Real>(mold, x, y, std::plus());
    case FTORCH_BINARY_SUB:
      return loop<Real>(mold, x, y, std::minus());
    case FTORCH_BINARY_MUL:
      return loop<Real>(mold, x, y, std::multiplies());
    default:
      return loop<Real>(mold, x, y, std::divides());
  }
}

}  // namespace

at::Tensor basic_arithmetic(int32_t operation, at::Tensor x, at::Tensor y) {
  const at::Tensor& tensor = is_number(x) ? y : x;
  // A recording counts as a mode.
  if (is_ordinary(tensor) && graph::plans_enabled && !graph::has_pytorch_modes()) {
    at::Tensor result = tensor.dtype() == at::kFloat ? directly<float>(operation, x, y)
                                                     : directly<double>(operation, x, y);
    if (result.defined()) {
      if (c10::GradMode::is_enabled() && (x.requires_grad() || y.requires_grad())) {
        direct::set_history(result, operation, x, y);
      }
      return result;
    }
  }
  switch (operation) {
    case FTORCH_BINARY_ADD:
      return x.add(y);
    case FTORCH_BINARY_SUB:
      return x.sub(y);
    case FTORCH_BINARY_MUL:
      return x.mul(y);
    default:
      return x.div(y);
  }
}

}  // namespace ftorch
