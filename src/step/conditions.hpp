// What must be as it was for a recording to describe the next pass too.
#pragma once

#include <functional>
#include <vector>

#include "tensor/cell.hpp"

namespace ftorch::step {

class Conditions {
 public:
  // Notes the thread's settings.
  Conditions();

  // The object must stay, under as many names. A cell must also keep its form.
  void add_object(Object& object);
  // A cell that the body made or filled for the first time, and whose form it doesn't depend on.
  void add_result(Object& object);
  void add(std::function<bool()> condition) { others_.push_back(std::move(condition)); }

  // Whether an object is gone, so that they can never hold again.
  bool are_void() const;
  bool hold() const;
  bool settings_are_unchanged() const;

  // The cells of add_object, for conditions that hold.
  std::vector<const Cell*> cells() const;

 private:
  struct Named {
    std::weak_ptr<Object> alive;
    const Object* object;
    int names;
  };
  struct Form {
    Form(const Cell& cell, uint64_t history_epoch);
    bool holds() const;

    const Cell* cell;
    Extents shape, strides;
    int64_t offset;
    caffe2::TypeMeta kind;
    c10::DispatchKeySet keys;
    c10::DeviceIndex device_index;
    bool requires_grad, is_leaf, is_parameter, has_live_history;
    const c10::TensorImpl* trainable_leaf;
  };

  bool grad_mode_;
  int threads_;
  uint64_t history_epoch_ = Cell::history_epoch();
  std::vector<Named> named_;
  std::vector<Form> forms_;
  std::vector<std::function<bool()>> others_;
};

}  // namespace ftorch::step
