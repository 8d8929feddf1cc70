#include <torch/csrc/jit/serialization/import.h>
#include <torch/optim/adam.h>
#include <torch/types.h>

#include "bench.hpp"
#include "ftorch.h"

namespace {

void time_abi(const std::string& file, bool training, const at::Tensor& x, const at::Tensor& y) {
  const ftorch_device cpu{FTORCH_CPU, FTORCH_ABSENT};
  ftorch_model model = nullptr;
  ftorch_optim optimizer = nullptr;
  ftorch_tensor input = nullptr, goal = nullptr, prediction = nullptr, loss = nullptr;
  check(ftorch_model_load(&model, file.c_str(), &cpu, training));
  check(ftorch_optim_create_for_model(&optimizer, FTORCH_OPTIM_ADAM, model, nullptr, 0));
  check(ftorch_tensor_from_aten(&input, &x));
  check(ftorch_tensor_from_aten(&goal, &y));
  print_time([&] {
    if (training) check(ftorch_optim_zero_grad(optimizer));
    check(ftorch_model_forward(model, &input, 1, &prediction, 1, training));
    if (!training) return;
    check(ftorch_loss_compute(&loss, FTORCH_LOSS_MSE, prediction, goal, nullptr));
    check(ftorch_tensor_backward(loss, FTORCH_ABSENT));
    check(ftorch_optim_step(optimizer));
  });
}

void time_libtorch(const std::string& file, bool training, const at::Tensor& x,
                   const at::Tensor& y) {
  torch::jit::Module model = torch::jit::load(file);
  model.train(training);
  std::vector<at::Tensor> weights;
  for (const at::Tensor& weight : model.parameters()) weights.push_back(weight);
  torch::optim::Adam optimizer(weights);
  const c10::AutoGradMode grad_mode(training);
  print_time([&] {
    if (training) optimizer.zero_grad();
    const at::Tensor prediction = model.forward({x}).toTensor();
    if (!training) return;
    at::mse_loss(prediction, y).backward();
    optimizer.step();
  });
}

}  // namespace

// Arguments: file, "train" or "infer", bits, batch, inputs, outputs.
void time_workload(bool through_abi, const Arguments& arguments) {
  const auto random = [&](size_t width) {
    return at::rand({std::stol(arguments.at(3)), std::stol(arguments.at(width))},
                    arguments[2] == "32" ? at::kFloat : at::kDouble);
  };
  (through_abi ? time_abi : time_libtorch)(arguments.at(0), arguments.at(1) == "train", random(4),
                                           random(5));
}
