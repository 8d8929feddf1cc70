// Turns an elementwise rule (see rule.hpp) into an Algorithm: vector loops on the host, and tensor
// operations elsewhere.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "core/float_env.hpp"
#include "core/simd.hpp"
#include "optim/algorithm.hpp"
#include "optim/rule.hpp"

namespace ftorch::optim {

// The rule's loop over one kind of real.
template <class Rule, class Real>
class HostLoop {
 public:
  explicit HostLoop(const Rule& rule)
      : rule_(rule), contiguous_(choose(rule.variant(), kEveryVariant)) {}

  void run(const HostUpdate& update, int64_t begin, int64_t end) {
    // Parameters are nearly always at the same step, and its factors cost as much as a small loop.
    if (update.step != step_number_) step_.emplace(rule_, step_number_ = update.step);
    const int64_t parameter_stride = update.loop.run_strides()[1];
    const int64_t gradient_stride = update.loop.run_strides()[2];
    update.loop.for_each_run(begin, end, [&](const auto& offsets, int64_t count) {
      Real* parameter = static_cast<Real*>(update.parameter) + offsets[1];
      const Real* gradient = static_cast<const Real*>(update.gradient) + offsets[2];
      if (parameter_stride == 1 && gradient_stride == 1) {
        contiguous_(*step_, count, parameter, gradient, update, offsets[0]);
        return;
      }
      constexpr int64_t kBlock = 256;
      alignas(64) Real p[kBlock], g[kBlock];
      for (int64_t start = 0; start < count; start += kBlock) {
        const int64_t length = std::min(kBlock, count - start);
        for (int64_t i = 0; i < length; ++i) p[i] = parameter[(start + i) * parameter_stride];
        for (int64_t i = 0; i < length; ++i) g[i] = gradient[(start + i) * gradient_stride];
        contiguous_(*step_, length, p, g, update, offsets[0] + start);
        for (int64_t i = 0; i < length; ++i) parameter[(start + i) * parameter_stride] = p[i];
      }
    });
  }

 private:
  using Step = typename Rule::template Step<Real>;
  using Contiguous = void (*)(const Step&, int64_t, Real*, const Real*, const HostUpdate&, int64_t);
  static constexpr std::make_integer_sequence<unsigned, Rule::kVariants> kEveryVariant{};

  template <unsigned kVariant>
  static void contiguous(const Step& shared_step, int64_t count, Real* parameter,
                         const Real* gradient, const HostUpdate& update, int64_t state_offset) {
    constexpr size_t kStates = Rule::state_count(kVariant);
    const Step step = shared_step;  // a local copy stays in registers
    const auto state = [&](size_t index) {
      return index < kStates ? static_cast<Real*>(update.states[index]) + state_offset : nullptr;
    };
    Real *first = state(0), *second = state(1), *third = state(2);
#pragma GCC ivdep
    for (int64_t i = 0; i < count; ++i) {
      Real p = parameter[i];
      Real a = kStates > 0 ? first[i] : 0;
      Real b = kStates > 1 ? second[i] : 0;
      Real c = kStates > 2 ? third[i] : 0;
      step(kVariant, p, gradient[i], a, b, c);
      parameter[i] = p;
      if (kStates > 0) first[i] = a;
      if (kStates > 1) second[i] = b;
      if (kStates > 2) third[i] = c;
    }
  }

  template <unsigned... kVariants>
  static Contiguous choose(unsigned variant, std::integer_sequence<unsigned, kVariants...>) {
    static const Contiguous loops[] = {simd::widest<&contiguous<kVariants>>()...};
    return loops[variant];
  }

  const Rule& rule_;
  Contiguous contiguous_;
  int64_t step_number_ = 0;
  std::optional<Step> step_;
};

template <class Rule>
class Elementwise final : public Algorithm {
 public:
  void set_option(std::string_view name, double value) override {
    std::vector<const char*> known;
    for (const auto& option : Rule::kOptions) {
      known.push_back(option.name);
      if (name != option.name) continue;
      FTORCH_REQUIRE(option.range.contains(value), name, " must be ", option.range.description,
                     ", not ", value);
      rule_.*option.member = value;
      return;
    }
    fail(FTORCH_BAD_ARGUMENT, "unknown option '", name, "'; this optimizer takes ",
         c10::Join(", ", known), " and fused");
  }

  void check_options() const override { rule_.check(); }

  std::span<const char* const> state_names() const override {
    return std::span(Rule::kStateNames).first(Rule::state_count(rule_.variant()));
  }

  void update_on_host(std::span<const HostUpdate> updates, int64_t begin,
                      int64_t end) const override {
    // Moments decay into subnormals wherever a gradient stays zero.
    const FlushSubnormals flush(rule_.may_flush_subnormals());
    HostLoop<Rule, float> singles(rule_);
    HostLoop<Rule, double> doubles(rule_);
    for (const HostUpdate& update : updates) {
      const int64_t first = std::max<int64_t>(begin, 0);
      const int64_t last = std::min(end, update.loop.size());
      if (first < last) {
        update.is_double ? doubles.run(update, first, last) : singles.run(update, first, last);
      }
      begin -= update.loop.size();
      end -= update.loop.size();
    }
  }

  void update_tensors(at::Tensor& value, const at::Tensor& gradient, State& state) const override {
    const typename Rule::template Step<double> step(rule_, state.step);
    step(rule_.variant(), value, gradient, state.tensors[0], state.tensors[1], state.tensors[2]);
  }

 private:
  Rule rule_;
};

}  // namespace ftorch::optim
