#include "optim/lbfgs/vectors.hpp"

#include <ATen/ops/empty.h>

#include "core/simd.hpp"
#include "optim/inner_product.hpp"

namespace ftorch::optim {
namespace {

void add_scaled_elements(double* total, double factor, const double* term, size_t count) {
  for (size_t i = 0; i < count; ++i) total[i] += factor * term[i];
}

}  // namespace

Vector to_vector(const at::Tensor& tensor) {
  const at::Tensor plain = tensor.to(at::kCPU).to(at::kDouble).contiguous();
  return plain.numel() == 0 ? Vector() : Vector(plain.const_data_ptr<double>(), plain.numel());
}

at::Tensor to_tensor(const Vector& vector) {
  const at::Tensor tensor = at::empty({static_cast<int64_t>(vector.size())}, at::kDouble);
  std::copy(begin(vector), end(vector), tensor.mutable_data_ptr<double>());
  return tensor;
}

double dot(const Vector& a, const Vector& b) {
  static const auto widest = simd::widest<&inner_product<double>>();
  return widest(begin(a), begin(b), std::ssize(a));
}

void add_scaled(Vector& total, double factor, const Vector& term) {
  static const auto widest = simd::widest<&add_scaled_elements>();
  widest(begin(total), factor, begin(term), term.size());
}

}  // namespace ftorch::optim
