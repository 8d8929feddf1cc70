// ABI: a model as a forward and adjoint pair on plain arrays.
#include <ATen/ops/empty_like.h>
#include <c10/core/GradMode.h>

#include "autograd/gradients.hpp"
#include "core/guard.hpp"
#include "ftorch/derivatives.h"
#include "model/model.hpp"
#include "model/rerun.hpp"
#include "operations/operands.hpp"
#include "tensor/describe.hpp"

using namespace ftorch;

namespace {

HostArray array_of(const ftorch_operand* given, const char* name, ftorch_flag reverse) {
  HostArray array = Loans::during(
      [&](Loans& loans) { return Operands(required(given, 1, name), 0, loans)(0, name).array(); });
  if (!flag_or(reverse, false)) return array;
  Extents order;
  for (int64_t dim = std::ssize(array.shape()); dim-- > 0;) order.push_back(dim);
  array.permute(order);
  return array;
}

at::Tensor only_result(Model& model, const at::Tensor& input, bool requires_grad) {
  const Cell cell(input);
  const Cell* const inputs[] = {&cell};
  const auto results = model.call(inputs, requires_grad);
  FTORCH_REQUIRE(results.size() == 1, "the model returns ", counted(results.size(), "tensor"),
                 ", not 1");
  return results[0]->variable();
}

at::Tensor conform_to(const HostArray& array, const at::Tensor& value, const char* source,
                      const char* name) {
  array.require_writable(name);
  return conform(value, array.shape(), array.kind(), at::kCPU, source, name);
}

}  // namespace

ftorch_status ftorch_model_forward_array(ftorch_model model, const ftorch_operand* input,
                                         const ftorch_operand* output, ftorch_flag reverse_dims) {
  return guard(__func__, [&] {
    Model& network = lookup<Model>(model, "model");
    const HostArray y = array_of(output, "output", reverse_dims);
    const at::Tensor x = network.adapt(array_of(input, "input", reverse_dims).read(at::kCPU));
    y.write(conform_to(y, only_result(network, x, false), "the result", "output"));
  });
}

ftorch_status ftorch_model_adjoint_array(ftorch_model model, const ftorch_operand* input,
                                         const ftorch_operand* output_gradient,
                                         const ftorch_operand* input_gradient,
                                         ftorch_flag reverse_dims) {
  return guard(__func__, [&] {
    Model& network = lookup<Model>(model, "model");
    const HostArray y_bar = array_of(output_gradient, "output_gradient", reverse_dims);
    const HostArray x_bar = array_of(input_gradient, "input_gradient", reverse_dims);
    const at::Tensor x = network.adapt(array_of(input, "input", reverse_dims).read(at::kCPU));
    require_can_have_gradient(x.scalar_type());
    Tensors variables{x.set_requires_grad(true)};
    for (const auto& parameter : network.parameters()) {
      if (parameter.cell->variable().requires_grad())
        variables.push_back(parameter.cell->variable());
    }

    const c10::AutoGradMode grad_mode(true);
    const Rerun rerun;
    std::optional<RandomState> random;
    if (network.is_training()) random.emplace(x.device());
    const at::Tensor y = only_result(network, x, true);
    FTORCH_REQUIRE(!random || !random->has_moved(),
                   "the model draws random numbers, so this would not be the adjoint of the "
                   "earlier forward; put it in evaluation mode");
    const at::Tensor seed = conform(y_bar.read(at::kCPU), y.sizes(), y.scalar_type(), y.device(),
                                    "output_gradient", "the result");
    const Tensors found =
        gradients({y}, variables, {seed}, /*create_graph=*/false, /*retain_graph=*/false);

    const c10::AutoGradMode no_grad(false);
    x_bar.write(conform_to(x_bar, or_zeros({found[0]}, {x})[0], "input", "input_gradient"));
    for (size_t i = 1; i < found.size(); ++i) {
      if (!found[i].defined()) continue;
      at::Tensor& total = variables[i].mutable_grad();
      total = total.defined() ? total.add_(found[i]) : at::empty_like(variables[i]).copy_(found[i]);
    }
  });
}
