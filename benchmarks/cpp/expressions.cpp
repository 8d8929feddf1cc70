// The workloads of fortran/expressions.f90, in plain libtorch.
#include <torch/csrc/autograd/autograd.h>
#include <torch/optim/adam.h>
#include <torch/types.h>

#include "bench.hpp"

namespace {

constexpr int64_t kBatch = 64;

template <class Loss>
void time_training(const std::vector<int64_t>& widths, Loss loss) {
  std::vector<at::Tensor> p;
  for (size_t i = 1; i < widths.size(); ++i) {
    p.push_back(
        (at::randn({widths[i - 1], widths[i]}) / std::sqrt(widths[i - 1])).requires_grad_());
    p.push_back((at::randn(widths[i]) / 10).requires_grad_());
  }
  torch::optim::Adam optimizer(p);
  const at::Tensor x = at::rand({kBatch, widths[0]}).requires_grad_(widths[0] == 1);
  print_time([&] {
    optimizer.zero_grad();
    const at::Tensor hidden = at::addmm(p[3], at::addmm(p[1], x, p[0]).tanh(), p[2]).tanh();
    loss(x, at::addmm(p[5], hidden, p[4])).backward();
    optimizer.step();
  });
}

void time_pinn() {
  time_training({1, 20, 20, 1}, [](const at::Tensor& x, const at::Tensor& network) {
    const auto slope = [&](const at::Tensor& y) {
      return torch::autograd::grad({y}, {x}, {at::ones_like(y)}, true, true)[0];
    };
    const at::Tensor u = (1 - x.pow(2)) * network - x, ux = slope(u);
    return (u * ux - 0.25 * slope(ux)).pow(2).mean();
  });
}

void time_ppo() {
  const at::Tensor draws = at::rand({kBatch, 4}), episode = at::rand({3, kBatch}) - 0.5;
  const at::Tensor allowed = draws > draws.amin(1, true);
  const at::Tensor taken = (draws == draws.amax(1, true)).to(at::kFloat);
  time_training({8, 32, 32, 5}, [&](const at::Tensor&, const at::Tensor& heads) {
    const at::Tensor chances = at::where(allowed, heads.slice(1, 0, 4), -1e9).softmax(1);
    const at::Tensor logs = chances.clamp(1e-12).log(), advantages = episode[1];
    const at::Tensor ratio = ((logs * taken).sum(1) - episode[0]).exp();
    return 0.5 * at::mse_loss(heads.select(1, 4), episode[2]) -
           at::minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages).mean() +
           0.01 * (chances * logs).sum(1).mean();
  });
}

}  // namespace

void time_workload(bool, const Arguments& arguments) {
  const std::string& name = arguments.at(0);
  const at::Tensor a = at::rand({4, 4}).requires_grad_(name == "history" || name == "expression");
  const at::Tensor b = at::rand({4, 4});
  at::Tensor c;
  if (name == "pinn") return time_pinn();
  if (name == "ppo") return time_ppo();
  if (name == "scalar") return print_time([&] { c = 2.5 * a; });
  if (name == "tanh") return print_time([&] { c = a.tanh(); });
  if (name == "sum") return print_time([&] { c = a.sum(0); });
  if (name == "matmul") return print_time([&] { c = a.matmul(b); });
  if (name == "expression") return print_time([&] { c = a * b + 2.5 * (-a).exp(); });
  print_time([&] { c = a * b; });
}
