// A user's forward routine and its adjoint, as a differentiable operation.
#pragma once

#include <map>
#include <mutex>

#include "core/handles.hpp"
#include "derivatives/routine.hpp"
#include "operations/operands.hpp"
#include "tensor/opaque.hpp"

namespace ftorch {

class Operation final : public Object {
 public:
  static constexpr ObjectType kType{"an operation"};
  using Shapes = std::vector<std::vector<int64_t>>;

  Operation(std::shared_ptr<const Routine> forward, std::shared_ptr<const Routine> adjoint)
      : Object(kType), forward_(std::move(forward)), adjoint_(std::move(adjoint)) {}

  // The outputs have the first input's device, and its kind if that is real.
  Tensors operator()(const Tensors& inputs, const Shapes& output_shapes);

 private:
  struct Functions {
    std::shared_ptr<const OpaqueFunction> forward, adjoint;
  };
  // The same pointers for the same shapes, which is how a torch_graph knows a call again.
  const Functions& functions_for(const Shapes& output_shapes);

  std::shared_ptr<const Routine> forward_, adjoint_;
  std::mutex mutex_;
  std::map<Shapes, Functions> functions_;
};

// The inputs that ftorch_operation_forward is given.
Tensors read_inputs(const ftorch_operand inputs[], int32_t count, Loans& loans);

}  // namespace ftorch
