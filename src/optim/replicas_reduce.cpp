// Combining the replicas' gradients.
#include <ATen/ops/empty_strided.h>
#include <c10/core/GradMode.h>

#include <algorithm>

#include "optim/gradients.hpp"
#include "optim/replicas.hpp"

namespace ftorch::optim {
namespace {

using distributed::Facts;

// Sums over the ranks, all of which a meeting carries.
enum Total {
  kContributors,  // ranks with samples and new gradients
  kWeight,        // of those
  kReduced,       // ranks whose gradients are reduced already
  kIdle,          // ranks that claim samples but have no new gradients
  kIrregular,     // contributors that lack some gradient
  kNonFinite,
  kScaled,  // ranks that have scaled reduced gradients
  kLoss,
  kLossWeight,
  kTotals
};
static_assert(kTotals <= distributed::Communicator::kMostTotals);

const at::Tensor& gradient_of(const Optimizer::Entry& entry) {
  return entry.parameter->variable().grad();
}

bool is_trainable(const Optimizer::Entry& entry) {
  return entry.parameter->variable().requires_grad();
}

int64_t version_of(const at::Tensor& gradient) {
  return gradient.defined() && !gradient.is_inference() ? gradient._version() : 0;
}

bool has_layout(const at::Tensor& gradient, const at::Tensor& variable, at::IntArrayRef strides) {
  if (gradient.layout() != at::kStrided || gradient.dtype() != variable.dtype() ||
      gradient.is_neg() || gradient.is_conj() || gradient._is_zerotensor() ||
      gradient.requires_grad()) {
    return false;
  }
  for (int64_t dim = 0; dim < gradient.dim(); ++dim) {
    if (gradient.size(dim) > 1 && gradient.stride(dim) != strides[dim]) return false;
  }
  return true;
}

}  // namespace

double Replicas::weight() const {
  if (!weighting.sample_count) return 1;
  FTORCH_REQUIRE(!weighting.sums, "a sample count is set, but the ranks' gradients are summed; ",
                 "distribute with the mean as the reduction to weight them");
  kNonNegative.require("the sample count", *weighting.sample_count);
  return *weighting.sample_count;
}

// Holding the gradients keeps their memory from coming back as new ones.
void Replicas::mark_reduced() {
  reduced_.clear();
  for (const auto& entry : optimizer_.entries()) {
    reduced_.push_back({gradient_of(entry), version_of(gradient_of(entry))});
  }
}

void Replicas::forget_gradients() {
  reduced_.clear();
  factor_ = 1;
  bad_factor_.reset();
}

bool Replicas::accepts_factor(double factor) {
  if (!std::isfinite(factor)) {
    bad_factor_ = factor;
    return false;
  }
  if (are_reduced()) factor_ *= factor;
  return true;
}

bool Replicas::are_reduced() const {
  return std::ranges::equal(optimizer_.entries(), reduced_,
                            [](const auto& entry, const Seen& seen) {
                              return gradient_of(entry).is_same(seen.gradient) &&
                                     version_of(seen.gradient) == seen.version;
                            });
}

// A mean of means is right, but a sum would count the earlier part once for each rank.
void Replicas::require_new_gradients() const {
  for (size_t i = 0; weighting.sums && i < reduced_.size(); ++i) {
    const at::Tensor& gradient = gradient_of(optimizer_.entries()[i]);
    FTORCH_REQUIRE(!gradient.defined() || !gradient.is_same(reduced_[i].gradient),
                   "the gradient of ", optimizer_.describe_parameter(i), " still holds an earlier ",
                   "sum over the ranks; call the optimizer's zero_grad first");
  }
}

// Gives each gradient its own memory and the agreed strides.
void Replicas::arrange_gradients() {
  const bool are_shared = has_shared_gradients(optimizer_);
  for (size_t i = 0; i < strides_.size(); ++i) {
    const at::Tensor& variable = optimizer_.entries()[i].parameter->variable();
    at::Tensor& gradient = variable.mutable_grad();
    FTORCH_REQUIRE(variable.dim() == std::ssize(strides_[i]), optimizer_.describe_parameter(i),
                   " has changed its shape; distribute again");
    if (!gradient.defined()) continue;
    FTORCH_REQUIRE(gradient.sizes() == variable.sizes(), optimizer_.describe_parameter(i),
                   " has shape ", variable.sizes(), ", but its gradient has shape ",
                   gradient.sizes());
    if (!are_shared && has_layout(gradient, variable, strides_[i]) &&
        gradient.is_non_overlapping_and_dense()) {
      continue;
    }
    gradient = at::empty_strided(variable.sizes(), strides_[i], variable.options())
                   .copy_(gradient.to_dense());
  }
}

std::optional<double> Replicas::reduce(const char* call, Communicator::Work check,
                                       c10::ArrayRef<double> arguments,
                                       std::optional<double> loss) {
  const c10::AutoGradMode no_grad(false);
  const auto& entries = optimizer_.entries();
  std::array<double, kTotals> own{}, totals{};
  const auto look = [&] {
    if (check) check();
    const double samples = weight();
    const auto has_gradient = [](const auto& entry) { return gradient_of(entry).defined(); };
    own[kReduced] = are_reduced();
    own[kContributors] =
        !own[kReduced] && samples > 0 && std::ranges::any_of(entries, has_gradient);
    own[kIdle] = !own[kContributors] && samples > 0 && weighting.sample_count;
    own[kScaled] = factor_ != 1;
    // A rank with no samples may well have divided by their number.
    if (const auto factor = std::exchange(bad_factor_, {});
        factor && (own[kContributors] || own[kReduced])) {
      kFinite.require("the factor that was to scale the gradients", *factor);
    }
    if (own[kContributors]) {
      require_new_gradients();
      arrange_gradients();
      own[kWeight] = samples;
      for (const auto& entry : entries) {
        if (has_gradient(entry) != is_trainable(entry)) own[kIrregular] = 1;
        if (has_gradient(entry) && !is_finite(gradient_of(entry))) own[kNonFinite] = 1;
      }
    }
    if (loss) {
      // An evaluation that failed need not give gradients.
      const bool counts = weighting.sums || weighting.sample_count || !std::isfinite(*loss);
      own[kLossWeight] = counts ? samples : own[kReduced] ? last_weight_ : own[kWeight];
      own[kLoss] = own[kLossWeight] > 0 ? own[kLossWeight] * *loss : 0;
    }
    totals = own;
  };
  const auto list = [&](Facts& facts) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      facts.add(arguments[i], "the ", distributed::Nth{i}, " number given");
    }
    constexpr uint64_t kBetweenAudits = 1024;
    list_facts(facts, std::has_single_bit(reductions_) || reductions_ % kBetweenAudits == 0);
    facts.add(optimizer_.evaluations(), "the number of evaluations");
  };
  ranks_->meet(call, look, list, totals);
  ++reductions_;

  if (loss) {
    FTORCH_REQUIRE(totals[kLossWeight] > 0, "no rank has a sample");
    loss = weighting.sums ? totals[kLoss] : totals[kLoss] / totals[kLossWeight];
    if (!std::isfinite(*loss)) return loss;
  }
  if (totals[kReduced] == ranks_->size()) {
    if (totals[kScaled] > 0) {
      ranks_->meet(call, {}, [&](Facts& facts) {
        facts.add(factor_, "the factor that has scaled the reduced gradients");
      });
    }
    factor_ = 1;
    return loss;
  }
  if (totals[kContributors] > 0 && totals[kIdle] > 0) {
    ranks_->meet(call, [&] {
      FTORCH_REQUIRE(!own[kIdle], "the sample count is ", weight(), ", but there is no new ",
                     "gradient; call backward, or set the count to 0");
    });
  }
  origin_of_nonfinite_.clear();
  if (totals[kNonFinite] > 0) find_origin_of_nonfinite(own[kNonFinite]);
  if (totals[kContributors] == 0) {
    optimizer_.zero_grad();
    return loss;
  }
  last_weight_ = own[kWeight];
  combine(find_wanted(totals[kIrregular] > 0, own[kContributors]),
          weighting.sums ? own[kWeight] : own[kWeight] / totals[kWeight]);
  return loss;
}

// A parameter that has a gradient on no rank gets none, so that the step skips it.
std::vector<double> Replicas::find_wanted(bool is_irregular, bool contributes) {
  std::vector<double> wanted;
  wanted.reserve(strides_.size());
  for (const auto& entry : optimizer_.entries()) {
    wanted.push_back(is_irregular ? contributes && gradient_of(entry).defined()
                                  : is_trainable(entry));
  }
  if (is_irregular) ranks_->sum(wanted);
  return wanted;
}

void Replicas::find_origin_of_nonfinite(bool is_here) {
  const std::vector<std::string> marks = ranks_->gather(is_here ? "!" : "");
  const size_t others = std::ranges::count(marks, "!") - 1;
  origin_of_nonfinite_ =
      ranks_->broadcast(c10::str(" on rank ", std::ranges::find(marks, "!") - marks.begin(),
                                 others ? " and " + counted(others, "other") : ""));
}

void Replicas::combine(const std::vector<double>& wanted, double weight) {
  c10::SmallVector<at::Tensor, 16> gradients;
  for (size_t i = 0; i < wanted.size(); ++i) {
    Cell& parameter = *optimizer_.entries()[i].parameter;
    const at::Tensor& variable = parameter.variable();
    if (wanted[i] == 0) {
      parameter.clear_gradient();
      continue;
    }
    if (weight == 0 || !variable.grad().defined()) {
      variable.mutable_grad() =
          at::empty_strided(variable.sizes(), strides_[i], variable.options()).zero_();
    }
    gradients.push_back(variable.grad());
  }
  buckets_->sum({gradients.data(), gradients.size()}, weight);
  factor_ = 1;
  mark_reduced();
}

double Replicas::reduce_value(const char* call, double value) {
  double totals[2];
  const auto weigh = [&] {
    totals[0] = weight();
    totals[1] = totals[0] > 0 ? totals[0] * value : 0;
  };
  ranks_->meet(call, weigh, {}, totals);
  return weighting.sums ? totals[1] : totals[1] / totals[0];
}

}  // namespace ftorch::optim
