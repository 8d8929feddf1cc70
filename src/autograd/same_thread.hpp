// libtorch runs a GPU's part of backward in a thread of its own, where a recording cannot see it
// and a user's adjoint routine doesn't expect to be called.
#pragma once

#include <c10/core/AutogradState.h>

namespace ftorch {

// While one exists, backward stays in the calling thread.
class SameThread {
 public:
  SameThread() { state_.set_multithreading_enabled(false); }
  ~SameThread() { state_.set_multithreading_enabled(was_enabled_); }

 private:
  c10::AutogradState& state_ = c10::AutogradState::get_tls_state();
  bool was_enabled_ = state_.get_multithreading_enabled();
};

}  // namespace ftorch
