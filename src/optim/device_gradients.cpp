#include "optim/device_gradients.hpp"

#include <ATen/ops/_amp_foreach_non_finite_check_and_unscale.h>
#include <ATen/ops/_foreach_norm.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>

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

std::optional<bool> finite_on_device(const Optimizer& optimizer) {
  const std::vector<at::Tensor> gradients = gradients_on_one_device(optimizer);
  if (gradients.empty()) return {};
  const c10::AutoGradMode no_grad(false);
  const auto options = gradients[0].options().dtype(at::kFloat);
  at::Tensor found = at::zeros({}, options);
  at::_amp_foreach_non_finite_check_and_unscale_(gradients, found, at::ones({}, options));
  return found.item<float>() == 0;
}

std::optional<double> sum_of_squares_on_device(const Optimizer& optimizer) {
  const std::vector<at::Tensor> gradients = gradients_on_one_device(optimizer);
  if (gradients.empty()) return {};
  const c10::AutoGradMode no_grad(false);
  return at::stack(at::_foreach_norm(gradients, 2, at::kDouble)).square().sum().item<double>();
}

}  // namespace ftorch::optim
