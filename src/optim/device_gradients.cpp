#include "optim/device_gradients.hpp"

#include <ATen/ops/_foreach_norm.h>
#include <ATen/ops/stack.h>
#include <c10/core/GradMode.h>

#include <cmath>
#include <numeric>

#include "core/devices.hpp"
#include "optim/algorithm.hpp"

namespace ftorch::optim {
namespace {

std::vector<at::Tensor> gradients_on_one_device(const Optimizer& optimizer) {
  std::vector<at::Tensor> found;
  for (const Optimizer::Entry& entry : optimizer.entries()) {
    const at::Tensor& gradient = entry.parameter->variable().grad();
    if (!gradient.defined() || gradient.numel() == 0) continue;
    const at::Device device = gradient.device();
    if (runs_host_loops(device) || !(device.is_cuda() || device.is_cpu()) ||
        gradient.layout() != at::kStrided || !gradient.is_non_overlapping_and_dense() ||
        gradient.scalar_type() != working_kind(gradient) ||
        (!found.empty() && device != found[0].device())) {
      return {};
    }
    found.push_back(gradient);
  }
  return found;
}

}  // namespace

double norm_on_device(const Optimizer& optimizer) {
  const std::vector<at::Tensor> gradients = gradients_on_one_device(optimizer);
  if (gradients.empty()) return NAN;
  const c10::AutoGradMode no_grad(false);
  const at::Tensor norms = at::stack(at::_foreach_norm(gradients, 2, at::kDouble)).cpu();
  const std::span each(norms.const_data_ptr<double>(), gradients.size());
  return std::sqrt(std::inner_product(each.begin(), each.end(), each.begin(), 0.0));
}

}  // namespace ftorch::optim
