#include <torch/optim/adam.h>
#include <torch/optim/sgd.h>
#include <torch/types.h>

#include <functional>
#include <memory>

#include "bench.hpp"
#include "ftorch/autograd.h"
#include "ftorch/optim.h"

namespace {

std::function<void()> abi_step(bool is_adam, const std::vector<at::Tensor>& weights) {
  std::vector<ftorch_tensor> handles(weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    check(ftorch_tensor_from_aten(&handles[i], &weights[i]));
  }
  const ftorch_option momentum{"momentum", 0.9};
  ftorch_optim optimizer = nullptr;
  check(ftorch_optim_create(&optimizer, is_adam ? FTORCH_OPTIM_ADAM : FTORCH_OPTIM_SGD,
                            handles.data(), handles.size(), &momentum, is_adam ? 0 : 1));
  return [optimizer] { check(ftorch_optim_step(optimizer)); };
}

std::function<void()> libtorch_step(bool is_adam, const std::vector<at::Tensor>& weights) {
  using namespace torch::optim;
  std::shared_ptr<Optimizer> optimizer;
  if (is_adam) {
    optimizer = std::make_shared<Adam>(weights);
  } else {
    optimizer = std::make_shared<SGD>(weights, SGDOptions(1e-3).momentum(0.9));
  }
  return [optimizer] { optimizer->step(); };
}

}  // namespace

// Arguments: algorithm, bits, tensors, elements, and 0 for gradients that turn to zero.
void time_workload(bool through_abi, const Arguments& arguments) {
  std::vector<at::Tensor> weights(std::stoi(arguments.at(2)));
  for (at::Tensor& weight : weights) {
    weight = at::ones(std::stol(arguments.at(3)), arguments[1] == "32" ? at::kFloat : at::kDouble);
    weight.requires_grad_().mutable_grad() = at::ones_like(weight);
  }
  const auto step = (through_abi ? abi_step : libtorch_step)(arguments[0] == "Adam", weights);
  if (arguments.at(4) == "0") {
    step();
    for (const at::Tensor& weight : weights) weight.grad().zero_();
    for (int i = 0; i < 1000; ++i) step();
  }
  print_time(step);
}
