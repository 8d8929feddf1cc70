#include "optim/rule_optimizer.hpp"

#include <c10/core/GradMode.h>

#include <algorithm>

#include "optim/device_gradients.hpp"
#include "optim/device_step.hpp"
#include "optim/gradients.hpp"
#include "optim/host.hpp"
#include "optim/replicas.hpp"

namespace ftorch::optim {
namespace {

std::string state_prefix(size_t position) {
  return c10::str("optim.state.", position, ".");
}

}  // namespace

void RuleOptimizer::add_group(const NamedCells& parameters,
                              std::span<const ftorch_option> options) {
  Optimizer::add_group(parameters, options);
  states_.resize(entries_.size());
}

void RuleOptimizer::take_step(std::optional<double>) {
  const c10::AutoGradMode no_grad(false);
  if (!accepts_gradients()) return;
  std::vector<Computed> computed;
  DeviceStep on_devices;
  host_updates_.clear();
  host_counts_.assign(group_count(), 0);

  // Everything that can fail comes before the first write.
  for (const size_t position : stepped_) {
    const Algorithm& algorithm = algorithm_of(entries_[position]);
    const at::Tensor& variable = entries_[position].parameter->variable();
    const at::Tensor& gradient = variable.grad();
    states_[position].prepare(algorithm, variable);
    if (algorithm.fused && is_plain(variable) && is_plain(gradient) &&
        gradient.dtype() == variable.dtype()) {
      queue_on_host(position);
    } else if (!on_devices.add(algorithm, *entries_[position].parameter, states_[position])) {
      computed.push_back(compute_with_tensors(position));
    }
  }
  on_devices.prepare();

  on_devices.commit();
  run_on_host();
  for (auto& [position, value, tensors] : computed) {
    entries_[position].parameter->commit_store(std::move(value));
    for (size_t slot = 0; slot < kMostStates; ++slot) {
      if (tensors[slot].defined()) states_[position].tensors[slot].copy_(tensors[slot]);
    }
  }
  finish_step();
}

// Lists the parameters to step. False for a step that is skipped.
bool RuleOptimizer::accepts_gradients() {
  stepped_.clear();
  bool skips = false;
  const bool are_finite = std::isfinite(norm_on_device(*this));
  for (size_t position = 0; position < entries_.size(); ++position) {
    const at::Tensor& variable = entries_[position].parameter->variable();
    const at::Tensor& gradient = variable.grad();
    if (!gradient.defined()) continue;
    FTORCH_REQUIRE(gradient.sizes() == variable.sizes(), describe_parameter(position),
                   " has shape ", variable.sizes(), ", but its gradient has shape ",
                   gradient.sizes());
    stepped_.push_back(position);
    if (are_finite || is_finite(gradient)) continue;
    FTORCH_REQUIRE(algorithm_of(entries_[position]).skip_nonfinite, "the gradient of ",
                   describe_parameter(position), " holds NaN or infinity",
                   replicas() ? replicas()->origin_of_nonfinite() : "", ", so no step was taken; ",
                   "the option skip_nonfinite skips such steps");
    skips = true;
  }
  skipped_steps_ += skips;
  return !skips;
}

RuleOptimizer::Computed RuleOptimizer::compute_with_tensors(size_t position) const {
  const Cell& parameter = *entries_[position].parameter;
  const Algorithm& algorithm = algorithm_of(entries_[position]);
  const at::ScalarType kind = working_kind(parameter.variable());
  const at::Tensor gradient = parameter.variable().grad().to_dense().to(kind);
  StateTensors tensors = states_[position].tensors;
  at::Tensor value = Loans::during([&](Loans& loans) {
    at::Tensor updated = parameter.read(loans).to(kind);
    algorithm.update_tensors(updated, algorithm.maximize ? gradient.neg() : gradient, tensors,
                             states_[position].counters);
    return updated;
  });
  return {position, parameter.prepare_store(std::move(value), /*is_new=*/true), std::move(tensors)};
}

void RuleOptimizer::queue_on_host(size_t position) {
  const Entry& entry = entries_[position];
  const at::Tensor& variable = entry.parameter->variable();
  const at::Tensor& gradient = variable.grad();
  const HostArray* array = entry.parameter->array();
  const at::IntArrayRef strides = array ? array->strides() : variable.strides();
  const StateTensors& states = states_[position].tensors;
  const at::IntArrayRef state_strides = states[0].defined() ? states[0].strides() : strides;
  HostUpdate& update = host_updates_.emplace_back(
      variable.sizes(), std::array{state_strides, strides, gradient.strides()});
  for (size_t slot = 0; slot < kMostStates; ++slot) {
    if (states[slot].defined()) update.states[slot] = states[slot].mutable_data_ptr();
  }
  update.parameter = array ? array->data() : variable.mutable_data_ptr();
  update.gradient = gradient.const_data_ptr();
  update.is_double = variable.scalar_type() == at::kDouble;
  update.counters = states_[position].counters;
  ++host_counts_[entry.group];
}

void RuleOptimizer::run_on_host() const {
  const HostUpdate* next = host_updates_.data();
  for (size_t index = 0; index < group_count(); ++index) {
    const std::span updates(std::exchange(next, next + host_counts_[index]), host_counts_[index]);
    int64_t total = 0;
    for (const HostUpdate& update : updates) total += update.loop.size();
    in_parallel(total, [&](int64_t begin, int64_t end) {
      static_cast<const Algorithm&>(group(index)).update_on_host(updates, begin, end);
    });
  }
}

void RuleOptimizer::finish_step() {
  // A group's parameters nearly always share their counters, which can cost a power to advance.
  const Algorithm* advanced_by = nullptr;
  Counters before, after;
  for (const size_t position : stepped_) {
    const Entry& entry = entries_[position];
    Counters& counters = states_[position].counters;
    if (&algorithm_of(entry) != advanced_by || counters != before) {
      advanced_by = &algorithm_of(entry);
      after = advanced_by->next_counters(before = counters);
    }
    counters = after;
    if (entry.bounds) entry.bounds.project(*entry.parameter);
    // Makes backward refuse a graph that saved the old values.
    entry.parameter->variable().unsafeGetTensorImpl()->bump_version();
  }
}

std::vector<std::string> RuleOptimizer::state_names(const Cell& parameter) const {
  const size_t position = position_of(parameter);
  return states_[position].names(algorithm_of(entries_[position]), parameter.variable());
}

at::Tensor RuleOptimizer::state(const Cell& parameter, std::string_view name) const {
  const size_t position = position_of(parameter);
  const Algorithm& algorithm = algorithm_of(entries_[position]);
  // A copy, since some first values depend on the options at the first step.
  State state = states_[position];
  state.prepare(algorithm, parameter.variable());
  return state.get(algorithm, parameter.variable(), name);
}

void RuleOptimizer::set_state(const Cell& parameter, std::string_view name,
                              const at::Tensor& value) {
  const size_t position = position_of(parameter);
  const Algorithm& algorithm = algorithm_of(entries_[position]);
  State state = states_[position];
  state.prepare(algorithm, parameter.variable(), name);
  state.set(algorithm, parameter.variable(), name, value);
  states_[position] = std::move(state);
}

void RuleOptimizer::save_state(Archive& archive) const {
  for (size_t position = 0; position < entries_.size(); ++position) {
    const Algorithm& algorithm = algorithm_of(entries_[position]);
    const at::Tensor& variable = entries_[position].parameter->variable();
    State state = states_[position];
    if (state.names(algorithm, variable).empty()) continue;
    state.prepare(algorithm, variable);
    for (const std::string& name : state.names(algorithm, variable)) {
      archive.put(state_prefix(position) + name, state.get(algorithm, variable, name));
    }
  }
}

void RuleOptimizer::prepare_load_state(const Archive& archive,
                                       std::span<const std::unique_ptr<Hyperparameters>> groups,
                                       Changes& changes) {
  std::vector<State> loaded(entries_.size());
  for (size_t position = 0; position < entries_.size(); ++position) {
    const std::string prefix = state_prefix(position);
    const auto& algorithm = static_cast<const Algorithm&>(*groups[entries_[position].group]);
    const at::Tensor& variable = entries_[position].parameter->variable();
    State& state = loaded[position];
    for (const std::string& name : archive.names_below(prefix)) {
      state.prepare(algorithm, variable, name);
    }
    for (const std::string& name : state.names(algorithm, variable)) {
      state.set(algorithm, variable, name,
                archive.get_like(prefix + name, state.get(algorithm, variable, name)));
    }
  }
  changes.add([this, loaded = std::move(loaded)] { states_ = loaded; });
}

}  // namespace ftorch::optim
