// What a model offers besides running.
#include <c10/core/GradMode.h>

#include <iomanip>
#include <sstream>

#include "model/model.hpp"
#include "tensor/describe.hpp"

namespace ftorch {

void Model::add_parameter(std::string name, const at::Tensor& value) {
  if (!positions_.emplace(value.unsafeGetTensorImpl(), parameters_.size()).second) return;
  parameters_.push_back({std::move(name), Parameter(std::make_shared<Cell>(value))});
}

std::vector<std::string> Model::buffer_names() const {
  std::vector<std::string> names;
  for (const auto& [name, value] : named_state()) {
    if (!positions_.contains(value.unsafeGetTensorImpl())) names.push_back(name);
  }
  return names;
}

Cell& Model::tensor(const std::string& name) {
  const NamedState state = named_state();
  const auto found = std::ranges::find(state, name, &NamedState::value_type::first);
  FTORCH_REQUIRE(found != state.end(), "the model has no parameter or buffer named '", name,
                 "'; its summary lists them");
  const auto position = positions_.find(found->second.unsafeGetTensorImpl());
  if (position != positions_.end()) return *parameters_[position->second].cell;
  // TorchScript code can replace a buffer.
  const auto known = named_buffers_.find(name);
  if (known != named_buffers_.end() && !known->second->variable().is_same(found->second)) {
    named_buffers_.erase(known);
  }
  return *named_buffers_.try_emplace(name, std::make_shared<Cell>(found->second)).first->second;
}

std::optional<at::ScalarType> Model::kind() const {
  for (const auto& [name, cell] : parameters_) {  // which is quick, and nearly always enough
    if (cell->variable().is_floating_point()) return cell->variable().scalar_type();
  }
  for (const auto& [name, value] : named_state()) {
    if (value.is_floating_point()) return value.scalar_type();
  }
  return {};
}

std::string Model::summary() const {
  const NamedState state = named_state();
  size_t width = 0;
  for (const auto& [name, value] : state) width = std::max(width, name.size());
  std::ostringstream text;
  text << describe_kind() << std::left;
  for (const auto& [name, value] : state) {
    const auto position = positions_.find(value.unsafeGetTensorImpl());
    text << "  " << std::setw(static_cast<int>(width) + 2) << name << describe(value);
    if (position == positions_.end()) {
      text << ", buffer";
    } else if (parameters_[position->second].name != name) {
      text << ", tied to " << parameters_[position->second].name;
    } else if (!value.requires_grad()) {
      text << ", frozen";
    }
    text << "\n";
  }
  int64_t total = 0, trainable = 0;
  for (const auto& [name, cell] : parameters_) {
    total += cell->variable().numel();
    trainable += cell->variable().requires_grad() ? cell->variable().numel() : 0;
  }
  text << counted(total, "parameter") << ", " << trainable << " trainable; "
       << (is_training_ ? "training" : "evaluation") << " mode" << (fixed_mode() ? " (fixed)" : "");
  return text.str();
}

void Model::set_training(bool is_training) {
  change_mode(is_training);
  is_training_ = is_training;
}

void Model::convert(const Conversion& conversion) {
  FTORCH_REQUIRE(at::isFloatingType(conversion.kind.value_or(at::kFloat)),
                 "a model's kind must be real, not ", describe(*conversion.kind));
  const c10::AutoGradMode no_grad(false);
  Tensors all = buffers(), converted;
  for (const auto& [name, cell] : parameters_) all.push_back(cell->variable());
  for (const at::Tensor& tensor : all) {
    const bool changes_kind = conversion.kind && tensor.is_floating_point();
    FTORCH_REQUIRE(!conversion.kind || !tensor.is_complex(),
                   "the model has complex tensors, whose kind cannot be changed");
    converted.push_back(tensor.to(conversion.device.value_or(tensor.device()),
                                  changes_kind ? *conversion.kind : tensor.scalar_type()));
  }
  for (size_t i = 0; i < all.size(); ++i) {
    if (converted[i].is_same(all[i])) continue;
    if (all[i].requires_grad()) all[i].mutable_grad().reset();
    all[i].set_data(converted[i]);
  }
  device_ = conversion.device.value_or(device_);
  forget_plans();
  after_conversion(conversion);
}

void Model::forget_plans() {
  plans_.clear();
  ++revision_;
}

Tensors Model::run_method(const std::string& name, Tensors) {
  fail(FTORCH_BAD_ARGUMENT, "the model has no method '", name,
       "'; only TorchScript models have others than forward");
}

}  // namespace ftorch
