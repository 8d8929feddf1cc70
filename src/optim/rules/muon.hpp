// Muon (Jordan et al., 2024), as in torch.optim, for matrices:
//   b = momentum b + (1 - momentum) g
//   X = momentum b + (1 - momentum) g with Nesterov, and otherwise b; X = X / max(|X|, eps)
//   X = ns_a X + (ns_b A + ns_c A^2) X with A = X X^T, ns_steps times, in bfloat16
//   p = (1 - learning_rate weight_decay) p - learning_rate adjustment(shape) X
#pragma once

#include "optim/algorithm.hpp"

namespace ftorch::optim {

struct Muon final : Algorithm {
  double momentum = 0.95;
  double nesterov = 1;
  double ns_a = 3.4445;
  double ns_b = -4.775;
  double ns_c = 2.0315;
  double eps = 1e-7;
  double ns_steps = 5;
  double adjust_lr_fn = 0;

  Muon() { weight_decay = 0.1; }
  std::unique_ptr<Hyperparameters> clone() const override { return std::make_unique<Muon>(*this); }
  Options options() override {
    constexpr Range kSteps{[](double x) { return is_count(x) && x < 100; },
                           "a whole number from 0 to 99"};
    return Algorithm::options() +
           Options{{"weight_decay", weight_decay, kNonNegative},
                   {"momentum", momentum, kNonNegative},
                   {"nesterov", nesterov, kFlag},
                   {"ns_a", ns_a, kFinite},
                   {"ns_b", ns_b, kFinite},
                   {"ns_c", ns_c, kFinite},
                   {"eps", eps, kNonNegative},
                   {"ns_steps", ns_steps, kSteps},
                   {"adjust_lr_fn", adjust_lr_fn,
                    Choices{"original", "match_rms_adamw", "spectral_unclamped"}}};
  }
  void check_parameter(const at::Tensor& variable) const override {
    FTORCH_REQUIRE(variable.dim() == 2, "Muon steps only matrices, but a parameter has shape ",
                   variable.sizes(), "; give that one to another optimizer");
  }
  double* cycled_momentum() override { return &momentum; }

  StateNames state_names(const at::Tensor&) const override { return {"momentum_buffer"}; }

  void update_tensors(at::Tensor& value, const at::Tensor& gradient, StateTensors& state,
                      const Counters&) const override {
    // Row-major throughout, since rounding to bfloat16 magnifies any change in the last bit.
    const at::Tensor g = gradient.contiguous();
    state[0] = state[0].contiguous().lerp(g, 1 - momentum);
    const at::Tensor update = orthogonalize(nesterov ? g.lerp(state[0], momentum) : state[0]);
    const double rows = value.size(0), columns = value.size(1);
    const double by_choice[] = {std::sqrt(std::max(1.0, rows / columns)),
                                0.2 * std::sqrt(std::max(rows, columns)),
                                std::sqrt(rows / columns)};
    const double adjustment = by_choice[static_cast<int>(adjust_lr_fn)];
    value = value.contiguous()
                .mul(1 - learning_rate * weight_decay)
                .add_(update, -(learning_rate * adjustment));
  }

 private:
  at::Tensor orthogonalize(const at::Tensor& matrix) const {
    const bool is_tall = matrix.size(0) > matrix.size(1);
    at::Tensor x =
        (is_tall ? matrix.t() : matrix).to(at::kBFloat16, /*non_blocking=*/false, /*copy=*/true);
    x.div_(x.norm().clamp_min(eps));
    for (int i = 0; i < ns_steps; ++i) {
      const at::Tensor gram = x.mm(x.t());
      x = x.addmm(gram.addmm(gram, gram, ns_b, ns_c), x, ns_a);
    }
    return is_tall ? x.t() : x;
  }
};

}  // namespace ftorch::optim
