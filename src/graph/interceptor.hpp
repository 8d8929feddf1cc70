// Sees the ATen calls that this thread makes below autograd.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <optional>
#include <stdexcept>

namespace ftorch::graph {

// Says why calls cannot be replayed.
struct Unplannable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Interceptor {
 public:
  // While one exists, calls go to `interceptor`, or past all of them if it is null.
  class Scope {
   public:
    explicit Scope(Interceptor* interceptor);
    ~Scope();

   private:
    Interceptor* outer_;
    bool was_included_;
  };

  // Makes the call, with op.callBoxed(stack), and whatever else it likes.
  virtual void intercept(const c10::OperatorHandle& op, torch::jit::Stack& stack) = 0;

 protected:
  Interceptor();
  ~Interceptor() = default;
};

// The position of a random operator's generator among its arguments, if it takes one.
std::optional<int> generator_position(const c10::OperatorHandle& op);

// Whether an operator, such as "aten::tensor_split", chooses shapes from elements that it reads
// through pointers, with no call to intercept.
bool reads_elements_unseen(std::string_view name);

// Autocast, inference mode, checkpointing and the like, which Python callers may switch on.
bool has_pytorch_modes();

}  // namespace ftorch::graph
