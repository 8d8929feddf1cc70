#include "step/conditions.hpp"

#include <ATen/Parallel.h>
#include <c10/core/GradMode.h>

#include <algorithm>

namespace ftorch::step {

Conditions::Conditions()
    : grad_mode_(c10::GradMode::is_enabled()), threads_(at::get_num_threads()) {}

void Conditions::add_object(Object& object) {
  add_result(object);
  if (object.type() == &Cell::kType)
    forms_.emplace_back(static_cast<const Cell&>(object), history_epoch_);
}

void Conditions::add_result(Object& object) {
  named_.push_back({object.weak_from_this(), &object, object.names});
}

bool Conditions::are_void() const {
  return std::ranges::any_of(named_, [](const Named& named) {
    return named.alive.expired() || named.object->names < named.names;
  });
}

bool Conditions::hold() const {
  return !are_void() && settings_are_unchanged() && std::ranges::all_of(forms_, &Form::holds) &&
         std::ranges::all_of(others_, [](const auto& condition) { return condition(); });
}

bool Conditions::settings_are_unchanged() const {
  return grad_mode_ == c10::GradMode::is_enabled() && threads_ == at::get_num_threads();
}

std::vector<const Cell*> Conditions::cells() const {
  std::vector<const Cell*> cells;
  for (const Form& form : forms_) cells.push_back(form.cell);
  return cells;
}

Conditions::Form::Form(const Cell& source, uint64_t history_epoch) : cell(&source) {
  const at::Tensor& value = source.variable();
  shape.assign(value.sizes().begin(), value.sizes().end());
  strides.assign(value.strides().begin(), value.strides().end());
  offset = value.storage_offset();
  kind = value.dtype();
  keys = value.key_set();
  device_index = value.get_device();
  requires_grad = value.requires_grad();
  is_leaf = !requires_grad || value.is_leaf();
  is_parameter = source.is_parameter();
  has_live_history = !is_leaf && source.has_live_history(history_epoch);
  trainable_leaf = requires_grad && is_leaf ? value.unsafeGetTensorImpl() : nullptr;
}

bool Conditions::Form::holds() const {
  const at::Tensor& value = cell->variable();
  if (value.key_set() != keys || value.get_device() != device_index || value.dtype() != kind ||
      value.storage_offset() != offset || value.sizes() != at::IntArrayRef(shape) ||
      value.strides() != at::IntArrayRef(strides) || value.requires_grad() != requires_grad ||
      cell->is_parameter() != is_parameter) {
    return false;
  }
  if (!requires_grad) return true;
  if (value.is_leaf()) return value.unsafeGetTensorImpl() == trainable_leaf;
  return !is_leaf && cell->has_live_history(Cell::history_epoch()) == has_live_history;
}

}  // namespace ftorch::step
