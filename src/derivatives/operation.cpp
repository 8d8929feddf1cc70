#include "derivatives/operation.hpp"

#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>

#include <algorithm>

#include "core/guard.hpp"
#include "tensor/describe.hpp"

namespace ftorch {
namespace {

at::Tensor in_kind_of(const at::Tensor& value, const at::Tensor& mold) {
  return value.to(mold.device(), mold.is_floating_point() ? mold.scalar_type() : at::kDouble);
}

// Real64 arrays in Fortran's element order. They are copies, so a routine may overwrite any of
// them.
struct Buffers {
  void add(at::IntArrayRef shape, bool has_gradient) {
    ftorch_buffer& buffer = described.emplace_back();
    buffer.rank = static_cast<int32_t>(checked_shape(shape).size());
    std::ranges::copy(shape, buffer.shape);
    const auto zeros_in = [reversed = Extents(shape.rbegin(), shape.rend())](Tensors& list) {
      return list.emplace_back(reverse_dims(at::zeros(reversed, at::kDouble))).data_ptr<double>();
    };
    buffer.values = zeros_in(values);
    buffer.gradient = has_gradient ? zeros_in(gradients) : nullptr;
  }
  Buffers(at::TensorList given, bool has_gradient) {
    for (const at::Tensor& value : given) {
      add(value.sizes(), has_gradient);
      values.back().copy_(value);
    }
  }

  Tensors values, gradients;
  std::vector<ftorch_buffer> described;
};

void run(const Routine& routine, Buffers& inputs, Buffers& outputs) {
  ftorch_call call{};
  call.inputs = inputs.described.data();
  call.input_count = static_cast<int32_t>(inputs.described.size());
  call.outputs = outputs.described.data();
  call.output_count = static_cast<int32_t>(outputs.described.size());
  routine.run(call);
}

Tensors run_forward(const Routine& routine, const Operation::Shapes& shapes,
                    at::TensorList arguments) {
  Buffers inputs(arguments, false), outputs({}, false);
  for (const auto& shape : shapes) outputs.add(shape, false);
  run(routine, inputs, outputs);
  for (at::Tensor& value : outputs.values) value = in_kind_of(value, arguments[0]);
  return outputs.values;
}

// The arguments are the inputs, the outputs, and the outputs' gradients.
Tensors run_adjoint(const Routine& routine, size_t output_count, at::TensorList arguments) {
  const size_t input_count = arguments.size() - 2 * output_count;
  Buffers inputs(arguments.slice(0, input_count), true);
  Buffers outputs(arguments.slice(input_count, output_count), true);
  for (size_t i = 0; i < output_count; ++i) {
    outputs.gradients[i].copy_(arguments[input_count + output_count + i]);
  }
  run(routine, inputs, outputs);
  for (size_t i = 0; i < input_count; ++i) {
    inputs.gradients[i] = in_kind_of(inputs.gradients[i], arguments[i]);
  }
  return inputs.gradients;
}

}  // namespace

const Operation::Functions& Operation::functions_for(const Shapes& output_shapes) {
  const std::lock_guard lock(mutex_);
  Functions& functions = functions_[output_shapes];
  if (functions.adjoint) return functions;
  functions.forward = std::make_shared<const OpaqueFunction>(
      [routine = forward_, output_shapes](at::TensorList arguments) {
        return run_forward(*routine, output_shapes, arguments);
      });
  functions.adjoint = std::make_shared<const OpaqueFunction>(
      [routine = adjoint_, count = output_shapes.size()](at::TensorList arguments) {
        return run_adjoint(*routine, count, arguments);
      });
  return functions;
}

Tensors Operation::operator()(const Tensors& inputs, const Shapes& output_shapes) {
  const Functions& functions = functions_for(output_shapes);
  Tensors outputs = call_opaque(functions.forward, inputs);
  // A view's history cannot be set.
  for (at::Tensor& output : outputs) output = output.detach();
  if (!c10::GradMode::is_enabled() || std::ranges::none_of(inputs, &at::Tensor::requires_grad)) {
    return outputs;
  }
  Tensors saved = inputs;
  saved.insert(saved.end(), outputs.begin(), outputs.end());
  const auto adjoint = [function = functions.adjoint](Tensors arguments, const Tensors& seeds,
                                                      const Edges&) {
    arguments.insert(arguments.end(), seeds.begin(), seeds.end());
    return call_opaque(function, arguments);
  };
  set_adjoint(outputs, edges_of(inputs), saved, adjoint, "a torch_operation");
  return outputs;
}

Tensors read_inputs(const ftorch_operand inputs[], int32_t count, Loans& loans) {
  Operands in(required(inputs, count, "inputs"), /*base=*/0, loans);
  Tensors values;
  for (size_t i = 0; i < in.size(); ++i) {
    const Operand input = in(i, "input");
    if (input.is_given()) std::ranges::move(input.tensors(), std::back_inserter(values));
  }
  FTORCH_REQUIRE(!values.empty(), "there are no inputs");
  return values;
}

}  // namespace ftorch

using namespace ftorch;

ftorch_status ftorch_operation_create(ftorch_operation* operation, const ftorch_routine* forward,
                                      const ftorch_routine* adjoint) {
  return guard(__func__, [&] {
    give_handle(operation, std::make_shared<Operation>(
                               std::make_shared<Routine>(forward, "the forward routine"),
                               std::make_shared<Routine>(adjoint, "the adjoint routine")));
  });
}

ftorch_status ftorch_operation_forward(ftorch_operation operation, const ftorch_operand inputs[],
                                       int32_t input_count, ftorch_tensor targets[],
                                       int32_t target_count) {
  return replayable_guard(__func__, [&] {
    Operation& solver = lookup<Operation>(operation, "operation");
    const auto outputs = required(targets, target_count, "targets");
    FTORCH_REQUIRE(!outputs.empty(), "there are no outputs");
    Tensors results = Loans::during([&](Loans& loans) {
      const Tensors values = read_inputs(inputs, input_count, loans);
      Operation::Shapes shapes;
      for (ftorch_tensor& handle : outputs) {
        const Target output(&handle, "output", std::ssize(shapes));
        shapes.push_back((output->keeps_its_form() ? output->variable() : values[0]).sizes().vec());
      }
      return solver(values, shapes);
    });
    store_results(outputs, std::move(results), /*are_new=*/true);
  });
}
