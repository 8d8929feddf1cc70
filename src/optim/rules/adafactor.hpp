// Adafactor (Shazeer and Stern, 2018), as in torch.optim. At step t, averages of g^2 move by the
// fraction t^beta2_decay. A matrix keeps them only over rows (R) and columns (C).
//   V = R C / max(mean(R), eps_1)
//   U = g / sqrt(max(V, eps_1^2))
//   p = (1 - learning_rate weight_decay) p
//       - max(eps_2, rms(p)) min(learning_rate, 1 / sqrt(t)) U / max(1, rms(U) / d)
#pragma once

#include <cfloat>

#include "optim/algorithm.hpp"

namespace ftorch::optim {

struct Adafactor final : Algorithm {
  double beta2_decay = -0.8;
  double eps_1 = kUnset;  // the precision of the kind
  double eps_2 = 1e-3;
  double d = 1;

  Adafactor() { learning_rate = 1e-2; }
  std::unique_ptr<Hyperparameters> clone() const override {
    return std::make_unique<Adafactor>(*this);
  }
  Options options() override {
    constexpr Range kNonPositive{[](double x) { return kNonNegative.contains(-x); },
                                 "finite and at most 0"};
    constexpr Range kFromOne{[](double x) { return x >= 1; }, "at least 1"};
    return Algorithm::options() + Options{{"beta2_decay", beta2_decay, kNonPositive},
                                          {"eps_1", eps_1, kNonNegative},
                                          {"eps_2", eps_2, kNonNegative},
                                          {"d", d, kFromOne},
                                          {"weight_decay", weight_decay, kNonNegative}};
  }

  enum Slot { kRows, kColumns, kElements };
  StateNames state_names(const at::Tensor& variable) const override {
    return variable.dim() > 1 ? StateNames{"row_var", "col_var"}
                              : StateNames{nullptr, nullptr, "variance"};
  }
  at::Tensor new_state(size_t slot, at::Tensor zeros) const override {
    return slot == kElements ? zeros : zeros.sum(slot == kRows ? -1 : -2, /*keepdim=*/true);
  }

  void update_tensors(at::Tensor& value, const at::Tensor& gradient, StateTensors& state,
                      const Counters& before) const override {
    const double t = before.step + 1, gain = std::pow(t, beta2_decay);
    const double precision = value.scalar_type() == at::kDouble ? DBL_EPSILON : FLT_EPSILON;
    const double eps = std::isnan(eps_1) ? precision : eps_1;
    // Sums are taken in row-major order, so that the layout doesn't change them.
    const auto rms = [](const at::Tensor& x) { return x.contiguous().square().mean().sqrt(); };
    const at::Tensor squares = gradient.contiguous().square();
    at::Tensor variance;
    if (value.dim() > 1) {
      state[kRows] = state[kRows].lerp(squares.mean(-1, /*keepdim=*/true), gain).contiguous();
      state[kColumns] = state[kColumns].lerp(squares.mean(-2, /*keepdim=*/true), gain);
      variance = state[kRows].mul(state[kColumns]);
      variance.div_(state[kRows].mean(-2, /*keepdim=*/true).clamp_min(eps));
    } else {
      variance = state[kElements] = state[kElements].lerp(squares, gain);
    }
    const at::Tensor update = variance.clamp_min(eps * eps).rsqrt_().mul_(gradient);
    const at::Tensor rate = rms(value)
                                .clamp_min(eps_2)
                                .mul(std::min(learning_rate, 1 / std::sqrt(t)))
                                .div(rms(update).div(d).clamp_min(1));
    value = value.mul(1 - learning_rate * weight_decay).sub_(update.mul_(rate));
  }
};

}  // namespace ftorch::optim
