#include "optim/state.hpp"

#include <ATen/ops/empty_like.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>

#include "tensor/describe.hpp"

namespace ftorch::optim {
namespace {

template <size_t kCount>
std::optional<size_t> slot_of(const std::array<const char*, kCount>& names, std::string_view name) {
  for (size_t slot = 0; slot < kCount; ++slot) {
    if (names[slot] && name == names[slot]) return slot;
  }
  return {};
}

}  // namespace

void State::prepare(const Algorithm& algorithm, const at::Tensor& variable, std::string_view also) {
  if (!form_) {
    algorithm.check_parameter(variable);
    form_ = {Extents(variable.sizes()), working_kind(variable), variable.device()};
    counters = algorithm.first_counters();
  }
  // PyTorch code that shares the parameter can swap its data, as Module.to does.
  FTORCH_REQUIRE(variable.sizes().equals(form_->shape) && variable.device() == form_->device &&
                     working_kind(variable) == form_->kind,
                 "a parameter is now ", describe(variable), ", but its state is ",
                 describe(form_->kind), " ", at::IntArrayRef(form_->shape), " on ", form_->device);
  const StateNames in_use = algorithm.state_names(variable);
  const auto extra =
      also.empty() ? std::nullopt : slot_of(algorithm.possible_names(variable), also);
  for (size_t slot = 0; slot < kMostStates; ++slot) {
    if (tensors[slot].defined() || !(in_use[slot] || slot == extra)) continue;
    const bool follows_first = tensors[0].defined() && tensors[0].sizes() == variable.sizes();
    tensors[slot] = algorithm.new_state(
        slot, at::zeros_like(follows_first ? tensors[0] : variable, form_->kind));
  }
}

std::vector<std::string> State::names(const Algorithm& algorithm,
                                      const at::Tensor& variable) const {
  if (!form_) return {};
  std::vector<std::string> found{"step"};
  for (const char* name : algorithm.scalar_names()) {
    if (name) found.push_back(name);
  }
  for (size_t slot = 0; slot < kMostStates; ++slot) {
    if (tensors[slot].defined()) found.push_back(algorithm.possible_names(variable)[slot]);
  }
  return found;
}

at::Tensor State::get(const Algorithm& algorithm, const at::Tensor& variable,
                      std::string_view name) const {
  if (name == "step") return at::scalar_tensor(counters.step, at::kLong);
  if (const auto slot = slot_of(algorithm.scalar_names(), name)) {
    return at::scalar_tensor(counters.scalars[*slot], at::kDouble);
  }
  const auto slot = slot_of(algorithm.possible_names(variable), name);
  FTORCH_REQUIRE(slot && tensors[*slot].defined(), "there is no state named '", name,
                 "'; with its options, this optimizer has ",
                 c10::Join(", ", names(algorithm, variable)));
  return tensors[*slot];
}

void State::set(const Algorithm& algorithm, const at::Tensor& variable, std::string_view name,
                const at::Tensor& value) {
  const at::Tensor old = get(algorithm, variable, name);
  const std::string role = c10::str("the state '", name, "'");
  const auto kind = name == "step" ? at::kDouble : old.scalar_type();
  const at::Tensor given =
      conform(value, old.sizes(), kind, old.device(), "the value", role.c_str());
  if (name == "step") {
    kCount.require(name, given.item<double>());
    counters.step = given.item<int64_t>();
  } else if (const auto slot = slot_of(algorithm.scalar_names(), name)) {
    kFinite.require(name, given.item<double>());
    counters.scalars[*slot] = given.item<double>();
  } else {
    tensors[*slot_of(algorithm.possible_names(variable), name)] = at::empty_like(old).copy_(given);
  }
}

}  // namespace ftorch::optim
