#include "optim/lbfgs/lbfgs_optimizer.hpp"

#include <ATen/ops/from_blob.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <cfloat>
#include <ranges>

namespace ftorch::optim {
namespace {

auto trainable(const std::vector<Optimizer::Entry>& entries) {
  return entries | std::views::filter([](const Optimizer::Entry& entry) {
           const at::Tensor& variable = entry.parameter->variable();
           return variable.requires_grad() && variable.numel() > 0;
         });
}

size_t total_size(const std::vector<Optimizer::Entry>& entries) {
  size_t size = 0;
  for (const auto& entry : trainable(entries)) size += entry.parameter->variable().numel();
  return size;
}

// Calls visit(entry, part) with each trainable entry's part of `vector`, in the entry's shape.
template <class Visit>
void for_each_part(const std::vector<Optimizer::Entry>& entries, const Vector& vector,
                   Visit visit) {
  size_t offset = 0;
  for (const auto& entry : trainable(entries)) {
    const at::Tensor& variable = entry.parameter->variable();
    visit(entry,
          at::from_blob(const_cast<double*>(&vector[offset]), variable.sizes(), at::kDouble));
    offset += variable.numel();
  }
}

bool is_finite(const Vector& vector) {
  return std::ranges::all_of(vector, [](double x) { return std::isfinite(x); });
}

}  // namespace

void LbfgsOptimizer::add_group(const NamedCells& parameters,
                               std::span<const ftorch_option> options) {
  FTORCH_REQUIRE(group_count() == 0, "LBFGS takes only one group of parameters");
  Optimizer::add_group(parameters, options);
}

void LbfgsOptimizer::set_bounds(const Cell& parameter, const at::Tensor& lower,
                                const at::Tensor& upper) {
  std::vector<Bounds> before;
  for (const Entry& entry : entries_) before.push_back(entry.bounds);
  Optimizer::set_bounds(parameter, lower, upper);
  if (!std::ranges::equal(before, entries_, {}, {}, &Entry::bounds)) restart();
}

void LbfgsOptimizer::check_step(std::optional<double> loss) const {
  FTORCH_REQUIRE(loss, "LBFGS needs the loss at every step");
  FTORCH_REQUIRE(!progress().finished, "LBFGS has finished (", progress().finish_reason,
                 "); restart it to go on");
  FTORCH_REQUIRE(!minimizer_.has_begun() || std::ranges::equal(values(), asked_),
                 "the parameters are not as the last step left them; restart LBFGS after changing "
                 "or freezing one");
}

void LbfgsOptimizer::take_step(std::optional<double> loss) {
  const c10::AutoGradMode no_grad(false);
  const auto& options = static_cast<const LbfgsOptions&>(group(0));
  const double sign = options.maximize ? -1 : 1;
  Minimizer::Point point{values(), {}, sign * *loss};
  // An evaluation that failed need not give gradients.
  point.gradient = std::isfinite(*loss) ? Vector(sign * gradients()) : Vector(point.x.size());
  const bool is_bounded = std::ranges::any_of(entries_, [](const Entry& entry) {
    return entry.bounds.lower().defined() || entry.bounds.upper().defined();
  });
  const auto bound = [&](const at::Tensor& (Bounds::*side)() const, double none) {
    if (!is_bounded) return Vector();
    return gather([&](const Entry& entry) { return (entry.bounds.*side)(); }, none);
  };
  const Vector lower = bound(&Bounds::lower, -INFINITY), upper = bound(&Bounds::upper, INFINITY);

  if (!minimizer_.has_begun()) {
    FTORCH_REQUIRE(std::isfinite(*loss), "LBFGS cannot begin where the loss is ", *loss);
    FTORCH_REQUIRE(is_finite(point.x) && is_finite(point.gradient),
                   "LBFGS cannot begin where a parameter or a gradient holds NaN or infinity");
    FTORCH_REQUIRE(lower.size() == 0 || (point.x >= lower && point.x <= upper).min(),
                   "LBFGS cannot begin where a parameter is outside its bounds");
  }
  set_values(minimizer_.tell({options, lower, upper, precision()}, std::move(point)));
  asked_ = values();
  zero_grad();
}

ftorch_optim_progress LbfgsOptimizer::progress() const {
  ftorch_optim_progress progress = minimizer_.progress();
  if (group(0).maximize) progress.best_loss *= -1;
  return progress;
}

void LbfgsOptimizer::fail_on_state() {
  fail(FTORCH_BAD_ARGUMENT, "LBFGS keeps no state for a single parameter");
}

Vector LbfgsOptimizer::gather(c10::function_ref<at::Tensor(const Entry&)> source,
                              double missing) const {
  Vector vector(missing, total_size(entries_));
  for_each_part(entries_, vector, [&](const Entry& entry, const at::Tensor& part) {
    if (const at::Tensor given = source(entry); given.defined()) part.copy_(given.to_dense());
  });
  return vector;
}

Vector LbfgsOptimizer::values() const {
  return gather([](const Entry& entry) { return value_of(*entry.parameter); }, 0);
}

Vector LbfgsOptimizer::gradients() const {
  bool has_any = false;
  Vector found = gather(
      [&](const Entry& entry) {
        has_any = has_any || entry.parameter->variable().grad().defined();
        return entry.parameter->variable().grad();
      },
      0);
  FTORCH_REQUIRE(has_any, "no parameter has a gradient; LBFGS needs new ones at every step");
  return found;
}

void LbfgsOptimizer::set_values(const Vector& x) {
  Changes changes;
  for_each_part(entries_, x, [&](const Entry& entry, const at::Tensor& part) {
    changes.set_value(*entry.parameter, part);
  });
  changes.commit();
}

double LbfgsOptimizer::precision() const {
  const bool are_double = std::ranges::all_of(trainable(entries_), [](const Entry& entry) {
    return entry.parameter->variable().scalar_type() == at::kDouble;
  });
  return are_double ? DBL_EPSILON : FLT_EPSILON;
}

void LbfgsOptimizer::save_state(Archive& archive) const {
  archive.put("optim.search.asked", to_tensor(asked_));
  minimizer_.save(archive);
}

void LbfgsOptimizer::prepare_load_state(const Archive& archive,
                                        std::span<const std::unique_ptr<Hyperparameters>>,
                                        Changes& changes) {
  const Vector asked = to_vector(archive.get("optim.search.asked"));
  changes.add([this, asked, loaded = Minimizer::load(archive, asked.size())] {
    asked_ = asked;
    minimizer_ = loaded;
  });
}

}  // namespace ftorch::optim
