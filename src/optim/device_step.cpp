#include "optim/device_step.hpp"

#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/_fused_sgd.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/full.h>

#include <algorithm>

#include "core/devices.hpp"
#include "optim/rules/adam.hpp"
#include "optim/rules/sgd.hpp"

namespace ftorch::optim {
namespace {

using Batch = DeviceStep::Batch;
using Write = std::function<void()>;

// ATen's kernels pair elements by their place in memory.
at::Tensor laid_out_like(const at::Tensor& mold, const at::Tensor& tensor) {
  if (tensor.strides() == mold.strides()) return tensor;
  return at::empty_like(mold).copy_(tensor);
}

Write fused_adam(const Adam& adam, const Batch& batch) {
  const at::Tensor step =
      at::full({}, batch.counters.step + 1, batch.values[0].options().dtype(at::kFloat));
  return [&adam, &batch, steps = std::vector(batch.values.size(), step)] {
    const auto run = [&](auto kernel) {
      kernel(batch.values, batch.gradients, batch.states[0], batch.states[1], batch.states[2],
             steps, adam.learning_rate, adam.beta_1, adam.beta_2, adam.weight_decay, adam.eps,
             adam.amsgrad != 0, adam.maximize != 0);
    };
    adam.decoupled_weight_decay ? run([](const auto&... all) { at::_fused_adamw_(all...); })
                                : run([](const auto&... all) { at::_fused_adam_(all...); });
  };
}

Write fused_sgd(const Sgd& sgd, const Batch& batch) {
  // The buffer starts at zero, so a first step is one with no dampening.
  const double dampening = batch.counters.scalars[0] != 0 ? sgd.dampening : 0;
  return [&sgd, &batch, dampening] {
    at::_fused_sgd_(batch.values, batch.gradients, batch.states[0], sgd.weight_decay, sgd.momentum,
                    sgd.learning_rate, dampening, sgd.nesterov != 0, sgd.maximize != 0,
                    /*is_first_step=*/false);
  };
}

// Runs the rule's formula once, on the tensors laid end to end.
Write joined(const Batch& batch) {
  std::vector<int64_t> lengths;
  for (const at::Tensor& value : batch.values) lengths.push_back(value.numel());
  const auto flat = [](std::vector<at::Tensor> tensors) {
    for (at::Tensor& tensor : tensors) tensor = tensor.as_strided({tensor.numel()}, {1});
    return tensors;
  };
  const auto join = [](const std::vector<at::Tensor>& parts) {
    return parts.empty() ? at::Tensor() : parts.size() == 1 ? parts[0] : at::cat(parts);
  };
  std::vector<at::Tensor> to = flat(batch.values);
  at::Tensor value = join(to);
  StateTensors state;
  for (size_t slot = 0; slot < kMostStates; ++slot) {
    const auto parts = flat(batch.states[slot]);
    state[slot] = join(parts);
    to.insert(to.end(), parts.begin(), parts.end());
  }
  const at::Tensor gradient = join(flat(batch.gradients));
  batch.algorithm->update_tensors(value, batch.algorithm->maximize ? gradient.neg() : gradient,
                                  state, batch.counters);
  std::vector<at::Tensor> from = value.split_with_sizes(lengths);
  for (const at::Tensor& all : state) {
    if (all.defined()) std::ranges::move(all.split_with_sizes(lengths), std::back_inserter(from));
  }
  return [to = std::move(to), from = std::move(from)] { at::_foreach_copy_(to, from); };
}

}  // namespace

bool DeviceStep::add(const Algorithm& algorithm, Cell& parameter, const State& state) {
  const at::Tensor& variable = parameter.variable();
  const at::Tensor& gradient = variable.grad();
  if (!algorithm.fused || runs_host_loops(variable.device()) || variable.numel() == 0 ||
      variable.scalar_type() != working_kind(variable) || gradient.dtype() != variable.dtype() ||
      gradient.layout() != at::kStrided || !variable.is_non_overlapping_and_dense()) {
    return false;
  }
  const StateNames names = algorithm.state_names(variable);
  for (size_t slot = 0; slot < kMostStates; ++slot) {
    if (names[slot] && state.tensors[slot].strides() != variable.strides()) return false;
  }
  auto batch = std::ranges::find_if(batches_, [&](const Batch& other) {
    return other.algorithm == &algorithm && other.counters == state.counters &&
           other.values[0].dtype() == variable.dtype() &&
           other.values[0].device() == variable.device();
  });
  if (batch == batches_.end()) batch = batches_.insert(batch, {&algorithm, state.counters});

  const HostArray* array = parameter.array();
  if (array && (array->location() != variable.device() || !array->is_dense())) {
    copies_.emplace_back(&parameter, laid_out_like(variable, array->read(variable.device())));
    batch->values.push_back(copies_.back().second);
  } else {
    batch->values.push_back(variable);
  }
  batch->gradients.push_back(laid_out_like(variable, gradient));
  for (size_t slot = 0; slot < kMostStates; ++slot) {
    if (names[slot]) batch->states[slot].push_back(state.tensors[slot]);
  }
  return true;
}

void DeviceStep::prepare() {
  for (const Batch& batch : batches_) {
    const at::Device device = batch.values[0].device();
    const Algorithm* native = device.is_cuda() || device.is_cpu() ? batch.algorithm : nullptr;
    if (const auto* adam = dynamic_cast<const Adam*>(native)) {
      writes_.push_back(fused_adam(*adam, batch));
    } else if (const auto* sgd = dynamic_cast<const Sgd*>(native)) {
      writes_.push_back(fused_sgd(*sgd, batch));
    } else {
      writes_.push_back(joined(batch));
    }
  }
}

void DeviceStep::commit() {
  for (const Write& write : writes_) write();
  for (auto& [parameter, value] : copies_) parameter->commit_store(std::move(value));
}

}  // namespace ftorch::optim
