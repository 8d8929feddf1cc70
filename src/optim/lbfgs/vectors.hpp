// The vectors of L-BFGS, which join all parameters in real64.
#pragma once

#include <ATen/core/Tensor.h>

#include <valarray>

namespace ftorch::optim {

using Vector = std::valarray<double>;

Vector to_vector(const at::Tensor& tensor);
at::Tensor to_tensor(const Vector& vector);

double dot(const Vector& a, const Vector& b);
// total += factor*term
void add_scaled(Vector& total, double factor, const Vector& term);

}  // namespace ftorch::optim
