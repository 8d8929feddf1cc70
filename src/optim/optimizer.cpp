#include "optim/optimizer.hpp"

#include <ATen/Parallel.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <cstring>

#include "optim/parameter_checks.hpp"
#include "tensor/describe.hpp"

namespace ftorch::optim {
namespace {

// Elements worth waking a thread for.
constexpr int64_t kGrain = 1 << 15;

// Half precision cannot hold a squared gradient or eps.
at::ScalarType working_kind(const at::Tensor& variable) {
  return variable.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
}

}  // namespace

Optimizer::Optimizer(int32_t algorithm, std::span<Cell* const> parameters,
                     std::span<const ftorch_option> options)
    : Object(kType), algorithm_(make_algorithm(algorithm)) {
  for (const ftorch_option& option : options) {
    const std::string_view name(option.name, strnlen(option.name, sizeof option.name));
    if (name == "fused") {
      fused_ = option.value != 0;
    } else {
      algorithm_->set_option(name, option.value);
    }
  }
  algorithm_->check_options();
  check_parameters(parameters);
  entries_.reserve(parameters.size());
  for (Cell* cell : parameters) entries_.push_back({Parameter(share(*cell)), {}});
}

void Optimizer::step() {
  const c10::AutoGradMode no_grad(false);
  struct Computed {
    Entry& entry;
    at::Tensor value;
    State state;
  };
  std::vector<Computed> computed;
  host_updates_.clear();
  host_entries_.clear();

  // Everything that can fail comes before the first write.
  for (Entry& entry : entries_) {
    const at::Tensor& variable = entry.parameter->variable();
    const at::Tensor& gradient = variable.grad();
    if (!gradient.defined()) continue;
    FTORCH_REQUIRE(gradient.sizes() == variable.sizes(), "a parameter has shape ", variable.sizes(),
                   ", but its gradient has shape ", gradient.sizes());
    prepare_state(entry);
    if (can_fuse(variable, gradient)) {
      queue_on_host(entry, gradient);
      continue;
    }
    State state = entry.state;
    ++state.step;
    at::Tensor value = Loans::during([&](Loans& loans) {
      at::Tensor updated = entry.parameter->read(loans).to(working_kind(variable));
      algorithm_->update_tensors(updated, gradient.to_dense().to(updated.dtype()), state);
      return updated;
    });
    computed.push_back({entry, entry.parameter->prepare_store(std::move(value), /*is_new=*/true),
                        std::move(state)});
  }

  run_on_host();
  for (Entry* entry : host_entries_) {
    ++entry->state.step;
    // Makes backward refuse a graph that saved the old values.
    entry->parameter->variable().unsafeGetTensorImpl()->bump_version();
  }
  for (auto& [entry, value, state] : computed) {
    entry.parameter->commit_store(std::move(value));
    entry.state.step = state.step;
    for (size_t i = 0; i < algorithm_->state_names().size(); ++i) {
      entry.state.tensors[i].copy_(state.tensors[i]);
    }
  }
}

void Optimizer::zero_grad() {
  for (const Entry& entry : entries_) entry.parameter->clear_gradient();
}

at::Tensor Optimizer::state(const Cell& parameter, std::string_view name) {
  const auto entry = std::ranges::find_if(entries_, [&](const Entry& candidate) {
    return candidate.parameter->variable().is_same(parameter.variable());
  });
  FTORCH_REQUIRE(entry != entries_.end(), "the tensor is not one of this optimizer's parameters");
  if (name == "step") return at::scalar_tensor(entry->state.step, at::kLong);
  const auto names = algorithm_->state_names();
  const auto found = std::ranges::find(names, name);
  FTORCH_REQUIRE(found != names.end(), "there is no state named '", name,
                 "'; with its options, this optimizer has step", names.empty() ? "" : ", ",
                 c10::Join(", ", std::vector(names.begin(), names.end())));
  prepare_state(*entry);
  return entry->state.tensors[found - names.begin()];
}

void Optimizer::prepare_state(Entry& entry) const {
  const at::Tensor& variable = entry.parameter->variable();
  for (at::Tensor& state : std::span(entry.state.tensors).first(algorithm_->state_names().size())) {
    if (!state.defined()) state = at::zeros_like(variable, working_kind(variable));
    // PyTorch code that shares the parameter can swap its data, as Module.to does.
    FTORCH_REQUIRE(state.sizes() == variable.sizes() && state.device() == variable.device() &&
                       state.scalar_type() == working_kind(variable),
                   "a parameter is now ", describe(variable), ", but its state is ",
                   describe(state));
  }
}

bool Optimizer::can_fuse(const at::Tensor& variable, const at::Tensor& gradient) const {
  const auto is_plain = [&](const at::Tensor& tensor) {
    return tensor.is_cpu() && tensor.layout() == at::kStrided && !tensor.is_neg() &&
           !tensor._is_zerotensor() && tensor.scalar_type() == working_kind(variable);
  };
  return fused_ && is_plain(variable) && is_plain(gradient);
}

void Optimizer::queue_on_host(Entry& entry, const at::Tensor& gradient) {
  const at::Tensor& variable = entry.parameter->variable();
  const HostArray* array = entry.parameter->array();
  const at::IntArrayRef strides = array ? array->strides() : variable.strides();
  const auto& states = entry.state.tensors;
  const at::IntArrayRef state_strides = states[0].defined() ? states[0].strides() : strides;
  HostUpdate& update = host_updates_.emplace_back(
      StridedLoop<3>(variable.sizes(), {state_strides, strides, gradient.strides()}));
  for (size_t i = 0; i < kMostStates && states[i].defined(); ++i) {
    update.states[i] = states[i].mutable_data_ptr();
  }
  update.parameter = array ? array->data() : variable.mutable_data_ptr();
  update.gradient = gradient.const_data_ptr();
  update.is_double = variable.scalar_type() == at::kDouble;
  update.step = entry.state.step + 1;
  host_entries_.push_back(&entry);
}

void Optimizer::run_on_host() const {
  int64_t total = 0;
  for (const HostUpdate& update : host_updates_) total += update.loop.size();
  at::parallel_for(0, total, kGrain, [&](int64_t begin, int64_t end) {
    algorithm_->update_on_host(host_updates_, begin, end);
  });
}

}  // namespace ftorch::optim
