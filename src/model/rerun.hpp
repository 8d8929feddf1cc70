#pragma once

#include <ATen/core/Tensor.h>

#include <unordered_map>

namespace ftorch {

// Covers work that is done a second time, for its derivative. What the thread's models change
// meanwhile, such as batch-norm statistics, is put back at the end.
class Rerun {
 public:
  static inline constinit thread_local Rerun* current = nullptr;

  Rerun() : outer_(std::exchange(current, this)) {}
  Rerun(const Rerun&) = delete;
  Rerun& operator=(const Rerun&) = delete;
  ~Rerun() {
    current = outer_;
    for (const auto& [key, saved] : saved_) saved.first.copy_(saved.second);
  }

  void keep(const at::Tensor& buffer) {
    if (saved_.contains(buffer.unsafeGetTensorImpl())) return;
    saved_[buffer.unsafeGetTensorImpl()] = {buffer.variable_data(), buffer.detach().clone()};
  }

 private:
  Rerun* outer_;
  std::unordered_map<const c10::TensorImpl*, std::pair<at::Tensor, at::Tensor>> saved_;
};

}  // namespace ftorch
