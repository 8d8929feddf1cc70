// ABI: the formulas behind the header's table of derivatives.
#include "ftorch/derivatives.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <c10/util/accumulate.h>

#include "autograd/gradients.hpp"
#include "core/guard.hpp"
#include "operations/formulas.hpp"
#include "tensor/describe.hpp"

using namespace ftorch;

namespace {

// An output, and the inputs that it is differentiated by.
struct Function {
  explicit Function(Operands& in)
      : output(in(0, "output").tensor()), inputs(in(1, "input").tensors()) {
    FTORCH_REQUIRE(!inputs.empty(), "there are no inputs");
    for (size_t i = 0; i < inputs.size(); ++i) {
      FTORCH_REQUIRE(inputs[i].requires_grad(), "requires_grad is not set on ", name(i));
    }
  }

  std::string name(size_t i) const {
    return inputs.size() == 1 ? "the input" : "the " + ordinal(i) + " input";
  }

  // An input that the output doesn't reach is nearly always a mistake, so zeros must be asked for.
  Tensors pull_back(const at::Tensor& seed, bool create_graph, bool retain_graph = true,
                    bool allow_unused = false) const {
    Tensors found = gradients({output}, inputs, {seed}, create_graph, retain_graph);
    for (size_t i = 0; i < found.size() && !allow_unused; ++i) {
      FTORCH_REQUIRE(found[i].defined(), "the output's autograd history does not lead to ", name(i),
                     ": the output was not computed from it, or came from a model's forward "
                     "without requires_grad, or from a derivative without create_graph");
    }
    return or_zeros(std::move(found), inputs);
  }

  at::Tensor output;
  Tensors inputs;
};

// In the form of each of the `molds`.
Tensors vectors(const Operand& given, const Tensors& molds, const char* molds_name) {
  Tensors found = given.tensors();
  FTORCH_REQUIRE(found.size() == molds.size(), given.name(), " has ",
                 counted(found.size(), "tensor"), ", but needs ", molds.size());
  for (size_t i = 0; i < found.size(); ++i) {
    const at::Tensor& mold = molds[i];
    found[i] = conform(given.is_number() ? found[i].clone() : found[i], mold.sizes(),
                       mold.scalar_type(), mold.device(), given.name(), molds_name);
  }
  return found;
}

// Differentiates the gradient for `seed` by `variables`, along the given vector.
Tensors second_pass(const Function& f, const at::Tensor& seed, const Tensors& variables,
                    Operands& in) {
  const Tensors along = vectors(in(2, "vector"), f.inputs, "the input");
  return or_zeros(gradients(f.pull_back(seed, /*create_graph=*/true), variables, along,
                            in(3, "create_graph").flag_or(false)),
                  variables);
}

// One backward pass serves all samples only if they don't affect each other. If so, scaling each
// sample's seed scales just that sample's row.
void require_independent_samples(const Function& f, const at::Tensor& seed, const at::Tensor& row,
                                 int64_t output_dim, int64_t input_dim) {
  if (row.numel() == 0 || CallRecorder::current) return;  // a replay cannot read values
  const at::Tensor factors = at::arange(row.size(input_dim), row.options()).mul(2.4).sin().add(2);
  const auto scaled = [&](const at::Tensor& x, int64_t dim) {
    return x.detach().movedim(dim, -1).mul(factors.to(x.options())).movedim(-1, dim);
  };
  const at::Tensor found = f.pull_back(scaled(seed, output_dim), /*create_graph=*/false)[0];
  FTORCH_REQUIRE(!differ_beyond_rounding(found, scaled(row, input_dim)),
                 "the samples affect each other, as under batch norm in training mode, so they "
                 "have no Jacobians of their own");
}

at::Tensor jacobian(const Function& f, Operands& in) {
  const at::Tensor &y = f.output, &x = f.inputs[0];
  const Operand sample_dim = in(2, "sample_dim");
  const bool per_sample = sample_dim.is_given(),
             create_graph = in(3, "create_graph").flag_or(false);
  const int64_t y_dim = per_sample ? sample_dim.dim(y.dim()) : 0;
  const int64_t x_dim = per_sample ? sample_dim.dim(x.dim()) : 0;
  Extents y_shape(y.sizes().begin(), y.sizes().end()), x_shape(x.sizes().begin(), x.sizes().end());
  if (per_sample) {
    FTORCH_REQUIRE(y.size(y_dim) == x.size(x_dim), "the output has ",
                   counted(y.size(y_dim), "sample"), ", but the input has ", x.size(x_dim));
    y_shape.erase(y_shape.begin() + y_dim);
    x_shape.erase(x_shape.begin() + x_dim);
  }
  Extents shape = y_shape;
  shape.append(x_shape);
  if (per_sample) shape.push_back(x.size(x_dim));
  checked_shape(shape);

  const int64_t count = c10::multiply_integers(y_shape);
  Tensors rows;
  for (int64_t i = 0; i < count; ++i) {
    at::Tensor seed = at::zeros(y_shape, y.options());
    seed.view(-1).select(0, i).fill_(1);
    if (per_sample) seed = seed.unsqueeze(y_dim).expand_as(y);
    const at::Tensor row = f.pull_back(seed, create_graph)[0];
    if (per_sample && i == 0) require_independent_samples(f, seed, row, y_dim, x_dim);
    rows.push_back(per_sample ? row.movedim(x_dim, -1) : row);
  }
  const at::Tensor result =
      rows.empty() ? at::zeros(shape, x.options()) : at::stack(rows).view(shape);
  return per_sample && sample_dim.integer() == in.base() ? result.movedim(-1, 0) : result;
}

Tensors derive(int32_t derivative, Operands& in) {
  const Function f(in);
  switch (derivative) {
    case FTORCH_DERIVATIVE_GRAD:
    case FTORCH_DERIVATIVE_VJP: {
      const bool is_grad = derivative == FTORCH_DERIVATIVE_GRAD;
      const Operand seed = in(2, is_grad ? "grad_output" : "vector");
      const bool retain_graph = in(4, "retain_graph").flag_or(true);
      Tensors found = f.pull_back(
          is_grad && !seed.is_given() ? at::ones_like(f.output)
                                      : vectors(seed, {f.output}, "the output")[0],
          in(3, "create_graph").flag_or(false), retain_graph, in(5, "allow_unused").flag_or(false));
      if (!retain_graph) Cell::end_history_epoch();
      return found;
    }
    case FTORCH_DERIVATIVE_JVP: {
      // The gradient is linear in its seed, with the transposed Jacobian as its matrix.
      const at::Tensor seed = at::ones_like(f.output).set_requires_grad(f.output.requires_grad());
      return second_pass(f, seed, {seed}, in);
    }
    case FTORCH_DERIVATIVE_HVP:
      return second_pass(f, at::ones_like(f.output), f.inputs, in);
    case FTORCH_DERIVATIVE_JACOBIAN:
      FTORCH_REQUIRE(f.inputs.size() == 1, "a Jacobian has one input");
      return {jacobian(f, in)};
  }
  fail(FTORCH_BAD_ARGUMENT, "unknown derivative ", derivative);
}

}  // namespace

ftorch_status ftorch_tensor_derive(ftorch_tensor targets[], int32_t target_count,
                                   int32_t derivative, const ftorch_operand operands[],
                                   int32_t count, int32_t base) {
  return replayable_guard(__func__, [&] {
    const auto outputs = required(targets, target_count, "targets");
    const c10::AutoGradMode grad_mode(true);
    Tensors results = Loans::during([&](Loans& loans) {
      Operands in(required(operands, count, "operands"), base, loans);
      Tensors found = derive(derivative, in);
      for (at::Tensor& result : found) result = in.unshared(std::move(result));
      return found;
    });
    FTORCH_REQUIRE(outputs.size() == results.size(), "there ", results.size() == 1 ? "is " : "are ",
                   counted(results.size(), "result"), ", but room for ", outputs.size());
    store_results(outputs, std::move(results), /*are_new=*/false);
  });
}
