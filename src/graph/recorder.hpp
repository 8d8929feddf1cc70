// Turns the ATen calls that it intercepts into a trace.
#pragma once

#include <ATen/core/Generator.h>
#include <c10/util/FunctionRef.h>

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "graph/interceptor.hpp"
#include "graph/trace.hpp"

namespace ftorch::graph {

// With memory at an address, which holds the elements as they read.
bool is_plain(const at::Tensor& tensor);
constexpr const char* kNotPlain = "a tensor is not dense, or is on a device without addresses";

class Recorder final : public Interceptor {
 public:
  enum class Mode {
    // Changes nothing: it draws from a generator of its own, and throws Unplannable before the
    // first call that has another effect, that cannot be replayed or that is not on the CPU.
    kRehearsal,
    // The calls are the real work, so they go on after a refusal. They are computed with the plan's
    // kernels, so a result is the same, bit for bit, whether it was recorded or replayed.
    kLive,
  };
  explicit Recorder(Mode mode);

  // Apart from numbers, only these tensors may be read without having been computed in sight.
  // Each declares a whole storage, and returns its buffer.
  int add_input(const at::Tensor& tensor);
  void add_constant(const at::Tensor& tensor);
  // Another storage with the content of a buffer.
  void add_alias(const at::Tensor& tensor, int buffer);

  // These throw Unplannable for a tensor that plans cannot use.
  // The buffer of a tensor's storage, or kNoBuffer.
  int find(const at::Tensor& tensor) const;
  View view_of(const at::Tensor& tensor);
  void require_filled(const View& output) const;

  std::vector<at::Tensor> call_opaque(const std::shared_ptr<const OpaqueFunction>& function,
                                      at::TensorList arguments,
                                      c10::function_ref<std::vector<at::Tensor>()> run);
  void begin_pass() { trace_.passes.emplace_back(); }

  // Runs `step`, and takes any Unplannable from it as a refusal. Does nothing after one.
  void attempt(c10::function_ref<void()> step);
  const std::string& refusal() const { return refusal_; }
  bool saw_backward() const { return saw_backward_; }
  Trace& trace() { return trace_; }

 private:
  // A weak reference keeps the address from being reused, and no memory alive.
  struct Known {
    c10::weak_intrusive_ptr<c10::StorageImpl> pin;
    int buffer;
  };

  void intercept(const c10::OperatorHandle& op, torch::jit::Stack& stack) override;
  Call describe(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> values);
  void add_write(Call& call, const View& view) const;
  Argument to_argument(const c10::IValue& value);
  bool run_kernel(const Call& call) const;
  void add_results(Call& call, c10::ArrayRef<c10::IValue> results);
  void add_call(Call call);
  int add_buffer(const at::Tensor& tensor, Buffer::Origin origin);

  Mode mode_;
  Trace trace_;
  std::unordered_map<const c10::StorageImpl*, Known> known_;
  std::vector<std::byte*> addresses_;  // right for the buffers of the call in hand
  std::unordered_set<int> unfilled_;
  std::optional<at::Generator> own_generator_;
  size_t call_count_ = 0;
  bool saw_backward_ = false;
  std::string refusal_;
};

}  // namespace ftorch::graph
