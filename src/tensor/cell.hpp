// What a tensor handle names: a value and, perhaps, a caller's array that it is bound to.
// pages/tensors.md states the rules that this class enforces.
#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <optional>

#include "core/handles.hpp"
#include "tensor/host_array.hpp"
#include "tensor/loans.hpp"

namespace ftorch {

class Cell final : public Object {
 public:
  static constexpr ObjectType kType{"a tensor"};

  // Only declared: takes whatever is stored in it.
  Cell() : Object(kType) {}
  // Constructed: keeps this value's shape, kind and device.
  explicit Cell(at::Tensor value);
  Cell(HostArray array, at::Device device, bool requires_grad);

  // For shape, kind, device, history and gradient. A bound cell's elements come from read().
  const at::Tensor& variable() const { return value_; }
  const HostArray* array() const { return array_ ? &*array_ : nullptr; }
  bool is_parameter() const { return holders_.load(std::memory_order_relaxed) > 0; }
  // Whether stores must fit the present shape, and are converted to the kind and device.
  bool keeps_its_form() const { return constructed_ || is_parameter(); }

  // The current value, with its history.
  at::Tensor read(Loans& loans) const;

  // A store has two halves, so that a call with several results stores all of them or none.
  // The first checks and converts. `is_new` promises that nothing else can change the result.
  at::Tensor prepare_store(at::Tensor result, bool is_new) const;
  void commit_store(at::Tensor prepared);
  void store(at::Tensor result, bool is_new) {
    commit_store(prepare_store(std::move(result), is_new));
  }
  // `*this = source`. An expiring source gives up its memory.
  void assign(const Cell& source, bool source_expires);
  // Sets every element. A trainable leaf stays trainable.
  void fill(const at::Scalar& element);
  // A cell that keeps the present value through the next store.
  std::shared_ptr<Cell> snapshot() const;

  // Leaves no gradient, so optimizers skip the cell as PyTorch's do, but it reads as zeros.
  void clear_gradient();
  bool gradient_was_cleared() const { return gradient_was_cleared_; }

  // Tells the thread's cells that backward has freed the history recorded so far.
  static void end_history_epoch();
  static uint64_t history_epoch();
  // For a value with history: whether backward had freed none between its store and that epoch.
  bool has_live_history(uint64_t epoch) const { return history_epoch_ == epoch; }

 private:
  friend class Parameter;

  at::Tensor read_plainly(Loans& loans) const;
  at::Tensor read_with_history(Loans& loans) const;
  void commit_plainly(at::Tensor prepared);
  at::Tensor new_leaf(at::Device device) const;

  // In a bound cell with no history, a leaf that collects the gradient and that no operation reads.
  at::Tensor value_;
  std::optional<HostArray> array_;
  uint64_t history_epoch_ = 0;
  std::atomic<int> holders_ = 0;
  bool constructed_ = false;
  bool gradient_was_cleared_ = false;
};

// A model's or an optimizer's hold on a cell, which stays the same leaf for as long as it is held.
class Parameter {
 public:
  explicit Parameter(std::shared_ptr<Cell> cell) : cell_(std::move(cell)) { ++cell_->holders_; }
  Parameter(Parameter&&) noexcept = default;
  Parameter& operator=(Parameter&&) = delete;
  ~Parameter() {
    if (cell_) --cell_->holders_;
  }

  Cell& operator*() const { return *cell_; }
  Cell* operator->() const { return cell_.get(); }

 private:
  std::shared_ptr<Cell> cell_;
};

// The tensor that an ABI `target` names. If it names none yet, publish() gives it a handle.
class Target {
 public:
  explicit Target(ftorch_tensor* handle, const char* role = "output", ptrdiff_t position = -1);
  Cell* operator->() const { return cell_; }
  void publish();

 private:
  ftorch_tensor* handle_;
  Cell* cell_;
  std::shared_ptr<Cell> declared_;
};

// Stores compute(loans) into an ABI `target`.
template <class Compute>
void store_result(ftorch_tensor* handle, bool is_new, Compute&& compute) {
  Target target(handle);
  target->store(Loans::during(compute), is_new);
  target.publish();
}

}  // namespace ftorch
