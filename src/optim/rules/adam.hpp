// Adam (Kingma and Ba, 2015) and AdamW (Loshchilov and Hutter, 2019), as in torch.optim:
//   Adam: g = gradient + weight_decay p        AdamW: p = (1 - learning_rate weight_decay) p
//   m = beta_1 m + (1 - beta_1) g
//   v = beta_2 v + (1 - beta_2) g^2; amsgrad uses the largest v so far
//   p = p - learning_rate m / (1 - beta_1^t) / (sqrt(v / (1 - beta_2^t)) + eps)
#pragma once

#include <array>

#include "optim/rule.hpp"

namespace ftorch::optim {

template <bool kDecoupled>
struct AdamFamily {
  double learning_rate = 1e-3;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double eps = 1e-8;
  double weight_decay = kDecoupled ? 1e-2 : 0;
  double amsgrad = 0;

  static constexpr Option<AdamFamily> kOptions[] = {
      {"learning_rate", &AdamFamily::learning_rate, kNonNegative},
      {"beta_1", &AdamFamily::beta_1, kBelowOne},
      {"beta_2", &AdamFamily::beta_2, kBelowOne},
      {"eps", &AdamFamily::eps, kNonNegative},
      {"weight_decay", &AdamFamily::weight_decay, kNonNegative},
      {"amsgrad", &AdamFamily::amsgrad, kFlag},
  };
  void check() const {}

  enum : unsigned { kDecay = 1, kAmsgrad = 2, kVariants = 4 };
  unsigned variant() const { return kDecay * (weight_decay != 0) | kAmsgrad * (amsgrad != 0); }

  static constexpr std::array kStateNames{"exp_avg", "exp_avg_sq", "max_exp_avg_sq"};
  static constexpr size_t state_count(unsigned variant) { return variant & kAmsgrad ? 3 : 2; }
  // The root of a subnormal v matters only beside a vanishing eps.
  bool may_flush_subnormals() const { return eps >= 1e-15; }

  template <class Real>
  struct Step {
    Real beta_1, gain_1, beta_2, gain_2, eps, decay, rate, root_correction;

    Step(const AdamFamily& rule, int64_t step)
        : beta_1(rule.beta_1),
          gain_1(1 - rule.beta_1),
          beta_2(rule.beta_2),
          gain_2(1 - rule.beta_2),
          eps(rule.eps),
          decay(kDecoupled ? 1 - rule.learning_rate * rule.weight_decay : rule.weight_decay),
          rate(rule.learning_rate / (1 - std::pow(rule.beta_1, step))),
          root_correction(1 / std::sqrt(1 - std::pow(rule.beta_2, step))) {}

    template <class Value>
    void operator()(unsigned variant, Value& p, Value g, Value& m, Value& v, Value& max_v) const {
      if (variant & kDecay && kDecoupled) p = decay * p;
      if (variant & kDecay && !kDecoupled) g = g + decay * p;
      m = beta_1 * m + gain_1 * g;
      v = beta_2 * v + gain_2 * g * g;
      if (variant & kAmsgrad) max_v = larger(max_v, v);
      p = p - rate * m / (square_root(variant & kAmsgrad ? max_v : v) * root_correction + eps);
    }
  };
};

using Adam = AdamFamily<false>;
using AdamW = AdamFamily<true>;

}  // namespace ftorch::optim
