#include "tensor/cell.hpp"

#include <ATen/ops/full_like.h>
#include <ATen/ops/where.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/edge.h>
#include <torch/csrc/autograd/variable.h>

#include "tensor/describe.hpp"
#include "tensor/recording.hpp"

namespace ftorch {
namespace {

thread_local uint64_t current_history_epoch = 1;

bool is_sole_owner(const at::Tensor& tensor) {
  return tensor.use_count() == 1 && tensor.storage().use_count() == 1;
}

}  // namespace

Cell::Cell(at::Tensor value) : Object(kType), value_(std::move(value)), constructed_(true) {
  FTORCH_REQUIRE(value_.layout() == at::kStrided && !value_.is_nested() && !value_.is_meta(),
                 "only dense tensors that hold data are supported");
}

Cell::Cell(HostArray array, at::Device device, bool requires_grad)
    : Object(kType), array_(std::move(array)), constructed_(true) {
  if (requires_grad) require_can_have_gradient(array_->kind());
  value_ = new_leaf(device);
  if (requires_grad) value_.set_requires_grad(true);
}

at::Tensor Cell::new_leaf(at::Device device) const {
  const bool is_in_place = device == array_->location() && array_->can_alias();
  return is_in_place ? array_->alias() : array_->allocate_like(device);
}

at::Tensor Cell::read(Loans& loans) const {
  Recording* recording = Recording::current();
  if (recording == nullptr) [[likely]]
    return read_plainly(loans);
  return recording->read(*this, [&] { return read_plainly(loans); });
}

at::Tensor Cell::read_plainly(Loans& loans) const {
  if (!array_) return value_;
  if (!value_.is_leaf()) return read_with_history(loans);
  at::Tensor content = loans.borrow(*array_, value_.device());
  if (value_.requires_grad() && c10::GradMode::is_enabled()) {
    // Gradients of the content go straight to the leaf, with no node in between.
    namespace autograd = torch::autograd::impl;
    autograd::set_gradient_edge(content, autograd::gradient_edge(value_));
  }
  return content;
}

at::Tensor Cell::read_with_history(Loans& loans) const {
  if (array_->has_same_bits(value_)) return value_;
  // The caller has written to the array since the store. What it wrote is constant; the other
  // elements keep their history, unless backward has freed it.
  at::Tensor content = loans.borrow(*array_, value_.device());
  if (!has_live_history(current_history_epoch)) return content;
  const at::Tensor untouched = content.eq(value_);
  return untouched.any().item<bool>() ? at::where(untouched, value_, content) : content;
}

at::Tensor Cell::prepare_store(at::Tensor result, bool is_new) const {
  FTORCH_REQUIRE(result.layout() == at::kStrided, "the result is not a dense tensor");
  if (is_parameter() && result.requires_grad()) {
    fail(FTORCH_BAD_ARGUMENT,
         "a value with autograd history cannot be stored in a parameter that a model or optimizer "
         "holds; store it in a work variable, or detach it first");
  }
  if (array_) array_->require_writable("the array bound to the output");
  is_new = is_new || is_sole_owner(result);
  if (keeps_its_form()) {
    is_new = is_new || result.dtype() != value_.dtype() || result.device() != value_.device();
    result = conform(std::move(result), value_.sizes(), value_.scalar_type(), value_.device(),
                     "the result", "the tensor that receives it");
  }
  const bool only_copied_from = is_parameter() || (array_ && !result.requires_grad());
  return is_new || only_copied_from ? result : result.clone();
}

void Cell::commit_store(at::Tensor prepared) {
  Recording* recording = Recording::current();
  if (recording == nullptr) [[likely]]
    return commit_plainly(std::move(prepared));
  recording->store(*this, prepared, [&] { commit_plainly(std::move(prepared)); });
}

void Cell::commit_plainly(at::Tensor prepared) {
  if (array_) array_->write(prepared);
  if (is_parameter()) {
    if (!array_) {
      const c10::AutoGradMode no_grad(false);
      value_.copy_(prepared);
    }
    return;
  }
  if (!array_ || prepared.requires_grad()) {
    value_ = std::move(prepared);
  } else if (value_.requires_grad()) {
    value_ = new_leaf(value_.device());
  }
  history_epoch_ = current_history_epoch;
  gradient_was_cleared_ = false;
}

void Cell::assign(const Cell& source, bool source_expires) {
  if (&source == this) return;
  const bool take_memory = source_expires && source.value_.use_count() == 1;
  at::Tensor value = Loans::during([&](Loans& loans) { return source.read(loans); });
  // A trainable leaf has no history, so one parameter may be copied to another.
  if (is_parameter() && source.value_.is_leaf()) value = value.detach();
  store(std::move(value), take_memory);
}

void Cell::fill(const at::Scalar& element) {
  std::optional<Parameter> stays_a_leaf;
  if (value_.is_leaf() && value_.requires_grad()) stays_a_leaf.emplace(share(*this));
  store(at::full_like(value_, element), /*is_new=*/true);
}

std::shared_ptr<Cell> Cell::snapshot() const {
  auto kept = std::make_shared<Cell>();
  kept->value_ = Loans::during([&](Loans& loans) { return read(loans); });
  if (is_parameter()) kept->value_ = kept->value_.detach().clone();
  return kept;
}

void Cell::clear_gradient() {
  value_.mutable_grad().reset();
  gradient_was_cleared_ = true;
}

void Cell::end_history_epoch() {
  ++current_history_epoch;
}

uint64_t Cell::history_epoch() {
  return current_history_epoch;
}

Target::Target(ftorch_tensor* handle, const char* role, ptrdiff_t position) : handle_(handle) {
  if (required(handle, "the output's address") == nullptr) declared_ = std::make_shared<Cell>();
  cell_ = declared_ ? declared_.get() : &lookup<Cell>(*handle, role, position);
}

void Target::publish() {
  if (declared_) give_handle(handle_, std::move(declared_));
}

}  // namespace ftorch
