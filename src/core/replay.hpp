// How ABI functions take part in a torch_graph. By default they don't: a body that calls one runs
// eagerly. One that is wrapped in replayable_guard promises that all it does is
//   - read cells, compute with ATen's operators, and store into cells, or
//   - call repeat_on_replay.
#pragma once

#include <c10/util/ArrayRef.h>
#include <c10/util/FunctionRef.h>

#include <functional>
#include <string>

namespace ftorch {

class Object;

class CallRecorder {
 public:
  // The thread's recording, while one is being made.
  static inline constinit thread_local CallRecorder* current = nullptr;

  virtual void record_call(const char* function, c10::function_ref<void()> body) = 0;
  virtual void record_action(std::function<void()> action, c10::ArrayRef<double> numbers) = 0;
  // The body names this object.
  virtual void use(Object& object) = 0;
  // Ends the recording. The rest of the body runs as if there were none.
  virtual void refuse(const std::string& reason) = 0;

 protected:
  ~CallRecorder() = default;
};

// Runs `action` now, and at this point of every replay. It owns what it uses. It may read and
// change gradients, the elements of parameters, and objects other than tensors, but no other cell.
// `numbers` are the caller's arguments that it holds, on which recordings must agree.
template <class Action>
void repeat_on_replay(Action action, c10::ArrayRef<double> numbers = {}) {
  if (CallRecorder::current == nullptr) [[likely]]
    return action();
  CallRecorder::current->record_action(std::move(action), numbers);
}

// For a call that is replayable only with some arguments. `reason` completes "the body ...".
inline void refuse_replay(const char* reason) {
  if (CallRecorder::current) CallRecorder::current->refuse(std::string("the body ") + reason);
}

}  // namespace ftorch
