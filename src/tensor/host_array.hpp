// A view of memory that someone else owns: on the host, unless location() says otherwise.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "core/strided.hpp"
#include "ftorch/tensor.h"

namespace ftorch {

class HostArray {
 public:
  // Checks the caller's description.
  explicit HostArray(const ftorch_array& array);
  // The same for memory that the caller says is on a device.
  HostArray(const ftorch_array& array, at::Device location);
  // The memory of a tensor.
  explicit HostArray(const at::Tensor& tensor);

  // Takes the same contiguous memory to hold dimensions in another order, fastest first.
  void set_layout(const Extents& fastest_first);
  void permute(const Extents& order);

  void* data() const { return data_; }
  at::Device location() const { return device_.value_or(at::kCPU); }
  at::ScalarType kind() const { return kind_; }
  at::IntArrayRef shape() const { return shape_; }
  at::IntArrayRef strides() const { return strides_; }
  int64_t size() const;
  // The addresses [first, second) that hold every element.
  std::pair<uintptr_t, uintptr_t> extent() const;

  // No gaps, repeats or reversed dimensions: the elements fill [data, data + size).
  bool is_dense() const { return dense_; }
  bool is_read_only() const { return read_only_; }
  // libtorch has no negative strides.
  bool can_alias() const;
  // Fails, naming the array as `role`, if it is read-only or its elements overlap.
  void require_writable(const char* role) const;

  // A tensor over this very memory. Needs can_alias().
  at::Tensor alias() const;
  // Uninitialized and dense, with dimensions in this array's order.
  at::Tensor allocate_like(at::Device device) const;
  // A private copy of the current content.
  at::Tensor read(at::Device device) const;

  // The argument has this array's shape and kind.
  void read_into(const at::Tensor& content) const;
  void write(const at::Tensor& value) const;
  bool has_same_bits(const at::Tensor& value) const;

 private:
  Extents dense_strides() const;
  void update_density();

  void* data_;
  at::ScalarType kind_;
  Extents shape_;
  Extents strides_;                   // in elements
  std::optional<at::Device> device_;  // if only ATen may touch the elements
  bool read_only_ = false;
  bool dense_ = false;
};

}  // namespace ftorch
