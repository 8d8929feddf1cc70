#pragma once

#include <ATen/core/Tensor.h>

#include <unordered_map>

namespace ftorch {

// Copies of buffers, as they were when each was first kept.
class SavedBuffers {
 public:
  void keep(const at::Tensor& buffer) {
    if (copies_.contains(buffer.unsafeGetTensorImpl())) return;
    copies_[buffer.unsafeGetTensorImpl()] = {buffer.variable_data(), buffer.detach().clone()};
  }

  void restore() const {
    for (const auto& [key, kept] : copies_) kept.first.copy_(kept.second);
  }

 private:
  std::unordered_map<const c10::TensorImpl*, std::pair<at::Tensor, at::Tensor>> copies_;
};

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
    saved.restore();
  }

  SavedBuffers saved;

 private:
  Rerun* outer_;
};

}  // namespace ftorch
