// Adam and its relatives, as in torch.optim. At step t, all but Adamax keep
//   m = beta_1 m + (1 - beta_1) g
//   v = beta_2 v + (1 - beta_2) g^2
// and correct their bias: M = m / (1 - beta_1^t), V = v / (1 - beta_2^t).
#pragma once

#include "optim/rule.hpp"

namespace ftorch::optim {

struct AdamFamily : AdaptiveRule {
  double beta_1 = 0.9;
  double beta_2 = 0.999;

  explicit AdamFamily(double default_rate) : AdaptiveRule(default_rate, 1e-8) {}
  Options options() override {
    return AdaptiveRule::options() +
           Options{{"beta_1", beta_1, kBelowOne}, {"beta_2", beta_2, kBelowOne}};
  }
  double* cycled_momentum() override { return &beta_1; }

  static constexpr StateNames names(unsigned) { return {"exp_avg", "exp_avg_sq"}; }
  double corrected_rate(const Counters& before) const {
    return learning_rate / (1 - std::pow(beta_1, before.step + 1));
  }
  double second_bias(const Counters& before) const { return 1 - std::pow(beta_2, before.step + 1); }

  template <class Real>
  struct Moments {
    Decaying<Real> first, second;
    Real eps;

    explicit Moments(const AdamFamily& rule)
        : first(rule.beta_1), second(rule.beta_2), eps(rule.eps) {}
    template <class Value>
    void add(Value& m, Value& v, const Value& g) const {
      first.add(m, g);
      second.add_square(v, g);
    }
  };
};

// Kingma and Ba (2015). With decoupled decay, it is AdamW (Loshchilov and Hutter, 2019).
//   p = p - learning_rate M / (sqrt(V) + eps); amsgrad uses the largest v so far
struct Adam : AdamFamily {
  double amsgrad = 0;

  Adam() : AdamFamily(1e-3) {}
  Options options() override {
    return AdamFamily::options() + Options{{"amsgrad", amsgrad, kFlag}, decoupling_option()};
  }

  enum : unsigned { kAmsgrad = 1, kVariants = 2 };
  unsigned variant() const { return amsgrad != 0; }
  static constexpr StateNames names(unsigned variant) {
    return {"exp_avg", "exp_avg_sq", variant & kAmsgrad ? "max_exp_avg_sq" : nullptr};
  }

  template <class Real>
  struct Step {
    Moments<Real> moments;
    Real rate, root_correction;

    Step(const Adam& rule, const Counters& before)
        : moments(rule),
          rate(rule.corrected_rate(before)),
          root_correction(1 / sqrt(rule.second_bias(before))) {}

    template <class Value>
    void operator()(unsigned variant, Value& p, Value g, Value& m, Value& v, Value& max_v) const {
      moments.add(m, v, g);
      if (variant & kAmsgrad) max_v = larger(max_v, v);
      p = p - rate * m / (sqrt(variant & kAmsgrad ? max_v : v) * root_correction + moments.eps);
    }
  };
};

// Kingma and Ba (2015):
//   u = max(beta_2 u, |g| + eps)
//   p = p - learning_rate M / u
struct Adamax : AdamFamily {
  Adamax() : AdamFamily(2e-3) {}
  static constexpr StateNames names(unsigned) { return {"exp_avg", "exp_inf"}; }

  template <class Real>
  struct Step {
    Moments<Real> moments;
    Real rate;

    Step(const Adamax& rule, const Counters& before)
        : moments(rule), rate(rule.corrected_rate(before)) {}

    template <class Value>
    void operator()(unsigned, Value& p, Value g, Value& m, Value& u, Value&) const {
      moments.first.add(m, g);
      u = larger(moments.second.kept * u, abs(g) + moments.eps);
      p = p - rate * m / u;
    }
  };
};

// Dozat (2016), with mu(t) = beta_1 (1 - 0.96^(t momentum_decay) / 2) and P(t) = mu(1) ... mu(t):
//   p = p - learning_rate ((1 - mu(t)) g / (1 - P(t)) + mu(t + 1) m / (1 - P(t + 1)))
//           / (sqrt(V) + eps)
struct NAdam : AdamFamily {
  double momentum_decay = 4e-3;

  NAdam() : AdamFamily(2e-3) {}
  Options options() override {
    return AdamFamily::options() +
           Options{{"momentum_decay", momentum_decay, kNonNegative}, decoupling_option()};
  }

  double mu(int64_t t) const { return beta_1 * (1 - 0.5 * std::pow(0.96, t * momentum_decay)); }
  ScalarNames scalar_names() const override { return {"mu_product"}; }
  Counters first_counters() const override { return {0, {1}}; }
  Counters next_counters(const Counters& before) const override {
    return {before.step + 1, {before.scalars[0] * mu(before.step + 1)}};
  }

  template <class Real>
  struct Step {
    Moments<Real> moments;
    Real root_correction, gradient_rate, moment_rate;

    Step(const NAdam& rule, const Counters& before)
        : moments(rule), root_correction(1 / sqrt(rule.second_bias(before))) {
      const double mu = rule.mu(before.step + 1), next_mu = rule.mu(before.step + 2);
      const double product = before.scalars[0] * mu;
      gradient_rate = rule.learning_rate * (1 - mu) / (1 - product);
      moment_rate = rule.learning_rate * next_mu / (1 - product * next_mu);
    }

    template <class Value>
    void operator()(unsigned, Value& p, Value g, Value& m, Value& v, Value&) const {
      moments.add(m, v, g);
      p = p - (gradient_rate * g + moment_rate * m) / (sqrt(v) * root_correction + moments.eps);
    }
  };
};

// Liu et al. (2020), with R = 2 / (1 - beta_2) - 1 and rho = R - 2 t beta_2^t / (1 - beta_2^t):
//   p = p - learning_rate M r sqrt(1 - beta_2^t) / (sqrt(v) + eps) once rho > 5,
//   where r^2 = (rho - 4) (rho - 2) R / ((R - 4) (R - 2) rho); until then, p = p - learning_rate M
struct RAdam : AdamFamily {
  RAdam() : AdamFamily(1e-3) {}
  Options options() override { return AdamFamily::options() + Options{decoupling_option()}; }

  template <class Real>
  struct Step {
    Moments<Real> moments;
    Real rate;
    bool is_rectified;

    Step(const RAdam& rule, const Counters& before) : moments(rule) {
      const double t = before.step + 1, power = std::pow(rule.beta_2, t);
      const double limit = 2 / (1 - rule.beta_2) - 1;
      const double rho = limit - 2 * t * power / (1 - power);
      const double r_squared = (rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho);
      is_rectified = rho > 5;
      rate = rule.corrected_rate(before) * (is_rectified ? sqrt(r_squared * (1 - power)) : 1);
    }

    template <class Value>
    void operator()(unsigned, Value& p, Value g, Value& m, Value& v, Value&) const {
      moments.add(m, v, g);
      p = p - (is_rectified ? rate * m / (sqrt(v) + moments.eps) : rate * m);
    }
  };
};

}  // namespace ftorch::optim
