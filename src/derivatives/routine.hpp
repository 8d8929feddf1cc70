// A routine of the user's, with its context.
#pragma once

#include <memory>

#include "autograd/gradients.hpp"
#include "ftorch/derivatives.h"

namespace ftorch {

class Routine {
 public:
  // Owns the context from here on. `role` names the routine in messages.
  Routine(const ftorch_routine* given, const char* role)
      : given_(given ? *given : ftorch_routine{}), role_(role) {}
  Routine(const Routine&) = delete;
  Routine& operator=(const Routine&) = delete;
  ~Routine();

  // Each fails if the routine does.
  void run(ftorch_call& call) const;
  Tensors advance(const Tensors& state, int64_t step) const;
  at::Tensor evaluate() const;

 private:
  ftorch_routine given_;
  const char* role_;
};

}  // namespace ftorch
