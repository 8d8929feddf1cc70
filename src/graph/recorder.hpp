// Records the ATen calls that this thread makes below autograd.
#pragma once

#include <c10/util/FunctionRef.h>

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "graph/trace.hpp"

namespace ftorch::graph {

// Says why the calls cannot be replayed.
struct Unplannable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// On the CPU, with memory that holds the elements as they read.
bool is_plain(const at::Tensor& tensor);
// Plans keep to reals, because integers can steer shapes and branches in ways that no call shows.
bool is_real(const at::Tensor& tensor);

// Accepts only pure computations, and stops before the first call that isn't one. So recording
// changes nothing, whether or not it succeeds.
class Recorder {
 public:
  // Apart from plain numbers, `constants` are the only tensors that may be read without being an
  // input. Any other was computed out of the recorder's sight.
  explicit Recorder(at::TensorList constants);

  // Adds a pass, and returns what `compute` returned. Each input fills a storage of its own.
  std::vector<at::Tensor> record(at::TensorList inputs,
                                 c10::function_ref<std::vector<at::Tensor>()> compute);
  const Trace& trace() const { return trace_; }

 private:
  // A weak reference keeps the address from being reused, and no memory alive.
  struct Known {
    c10::weak_intrusive_ptr<c10::StorageImpl> pin;
    int buffer;
  };

  static void intercept(const c10::OperatorHandle& op, torch::jit::Stack* stack);
  void record_call(const c10::OperatorHandle& op, torch::jit::Stack& stack);
  Argument to_argument(const c10::IValue& value, const std::string& op_name);
  void track_unfilled(const Call& call);
  void add_result(Call& call, const at::Tensor& result);
  int add_buffer(const at::Tensor& tensor, Buffer::Origin origin);
  bool is_known(const at::Tensor& tensor) const;
  View view_of(const at::Tensor& tensor);
  [[noreturn]] void refuse(const std::string& reason);

  Trace trace_;
  std::unordered_map<const c10::StorageImpl*, Known> known_;
  std::unordered_set<const c10::StorageImpl*> constants_;
  std::unordered_set<int> unfilled_;
  int first_buffer_of_pass_ = 0;
  std::string refusal_;
};

}  // namespace ftorch::graph
