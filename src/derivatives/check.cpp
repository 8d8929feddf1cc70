// ABI: compares gradients with central differences.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include <cmath>

#include "core/guard.hpp"
#include "derivatives/operation.hpp"
#include "tensor/describe.hpp"

using namespace ftorch;

namespace {

// A larger tensor is moved in this many directions, each of which takes its share of the elements.
constexpr int64_t kMostProbes = 64;

// A place where the gradient is wrong by `error`, relative to the tensor's largest derivative.
struct Finding {
  double error = 0;
  std::string place;
};

class Checker {
 public:
  // `function` reads the cells, which are trainable leaves.
  Checker(std::vector<Cell*> cells, const char* role, c10::function_ref<at::Tensor()> function)
      : cells_(std::move(cells)),
        role_(role),
        function_(function),
        random_(cells_[0]->variable().device()) {}

  void run(const double* optional_tolerance, double& error) {
    const at::Tensor result = evaluate();
    FTORCH_REQUIRE(result.is_floating_point(), "the result must be real, not ", describe(result));
    Tensors variables;
    epsilon_ = epsilon_of(result.scalar_type());
    for (const Cell* cell : cells_) {
      variables.push_back(cell->variable());
      epsilon_ = std::max(epsilon_, epsilon_of(cell->variable().scalar_type()));
    }
    const double tolerance = optional_tolerance ? *optional_tolerance
                             : epsilon_ < 1e-10 ? 1e-6
                                                : 1e-2;
    FTORCH_REQUIRE(tolerance >= 0, "tolerance must be 0 or more, not ", tolerance);
    weights_ = random_like(result);
    const Tensors claimed =
        or_zeros(gradients({result}, variables, {weights_.to(result.options())}), variables);

    Finding worst;
    for (size_t i = 0; i < cells_.size() && !std::isnan(worst.error); ++i) {
      const Finding found = compare(*cells_[i], claimed[i].to(at::kCPU, at::kDouble));
      if (!(found.error <= worst.error))
        worst = {found.error, c10::str("the ", ordinal(i), " ", role_, found.place)};
    }
    error = worst.error;
    FTORCH_REQUIRE(error <= tolerance, "the gradient is off by a relative ", error,
                   ", above the tolerance of ", tolerance, ", for ", worst.place);
  }

 private:
  // With the same random numbers every time, as for dropout.
  at::Tensor evaluate() const {
    random_.restore();
    const c10::AutoGradMode grad_mode(true);  // the function may take derivatives itself
    return function_();
  }

  // Real64 on the CPU, of either sign and a size from 1 to 2.
  at::Tensor random_like(const at::Tensor& mold) {
    const at::Tensor drawn = at::empty(mold.sizes(), at::kDouble).uniform_(-1, 1, generator_);
    return drawn.add(drawn.sign());
  }

  Finding compare(Cell& cell, const at::Tensor& claimed) {
    const c10::AutoGradMode no_grad(false);
    if (claimed.numel() == 0) return {};
    const Parameter stays_a_leaf(share(cell));
    const at::Tensor original =
        Loans::during([&](Loans& loans) { return cell.read(loans).clone(); });
    const auto put_back = c10::make_scope_exit([&] { cell.store(original, /*is_new=*/false); });

    const at::Tensor x = original.to(at::kCPU, at::kDouble);
    const double typical = x.abs().mean().item<double>();
    const at::Tensor steps = random_like(x)
                                 .mul(x.abs().add(typical > 0 ? typical / 100 : 1))
                                 .mul(std::cbrt(epsilon_) / 2);
    const int64_t probes = std::min(x.numel(), kMostProbes);
    const at::Tensor probe_of =
        reverse_dims(at::arange(x.numel()).remainder(probes).view(reverse_dims(x).sizes()));

    double largest = 0, worst_excess = 0;
    std::string place;
    for (int64_t probe = 0; probe < probes; ++probe) {
      const at::Tensor step = steps.mul(probe_of.eq(probe));
      // As rounded to the tensor's kind.
      const auto moved = [&](int sign) {
        return x.add(step, sign).to(original.scalar_type()).to(at::kDouble);
      };
      const auto weighted_result = [&](int sign) {
        cell.store(moved(sign), /*is_new=*/true);
        return evaluate().detach().to(at::kCPU, at::kDouble).mul(weights_);
      };
      const at::Tensor above = weighted_result(1), below = weighted_result(-1),
                       span = moved(1).sub(moved(-1));
      const double found = above.sub(below).sum().item<double>();
      const double expected = claimed.mul(span).sum().item<double>();
      const double rounding = 8 * epsilon_ * above.norm().item<double>();
      const double excess = std::abs(found - expected) - rounding;
      largest = std::max({largest, std::abs(found), std::abs(expected)});
      if (excess <= worst_excess) continue;
      worst_excess = excess;
      if (probes == x.numel()) {
        const double width = span.sum().item<double>();
        place =
            c10::str(", at its ", ordinal(probe), " element in Fortran's order: ", expected / width,
                     " against ", found / width, " by finite differences");
      }
      if (std::isnan(excess)) break;
    }
    return {worst_excess == 0 ? 0 : worst_excess / largest, place};
  }

  std::vector<Cell*> cells_;
  const char* role_;
  c10::function_ref<at::Tensor()> function_;
  RandomState random_;
  at::Generator generator_ = at::detail::createCPUGenerator(1);
  at::Tensor weights_;  // which turn the result into one number
  double epsilon_ = 0;
};

}  // namespace

ftorch_status ftorch_check_gradient(const ftorch_routine* function,
                                    const ftorch_tensor parameters[], int32_t count,
                                    const double* optional_tolerance, double* error) {
  const Routine routine(function, "the function");
  return guard(__func__, [&] {
    std::vector<Cell*> cells;
    for (const ftorch_tensor parameter : required(parameters, count, "parameters")) {
      Cell& cell = lookup<Cell>(parameter, "parameter", std::ssize(cells));
      FTORCH_REQUIRE(cell.variable().requires_grad() && cell.variable().is_leaf(), "the ",
                     ordinal(cells.size()), " parameter is not a leaf with requires_grad set");
      if (cell.array()) cell.array()->require_writable("a parameter's array");
      cells.push_back(&cell);
    }
    FTORCH_REQUIRE(!cells.empty(), "there are no parameters");
    const auto evaluate = [&] { return routine.evaluate(); };
    Checker(cells, "parameter", evaluate).run(optional_tolerance, required(error, "error"));
  });
}

ftorch_status ftorch_operation_check(ftorch_operation operation, const ftorch_operand inputs[],
                                     int32_t input_count, const ftorch_tensor outputs[],
                                     int32_t output_count, const double* optional_tolerance,
                                     double* error) {
  return guard(__func__, [&] {
    Operation& solver = lookup<Operation>(operation, "operation");
    Tensors values =
        Loans::during([&](Loans& loans) { return read_inputs(inputs, input_count, loans); });
    // Real64 copies of the real inputs. Numbers, such as a time step, are left as they are.
    std::vector<std::shared_ptr<Cell>> copies;
    std::vector<Cell*> cells;
    for (at::Tensor& value : values) {
      if (!value.is_floating_point() || is_number(value)) continue;
      value = value.detach().to(at::kDouble).clone().set_requires_grad(true);
      cells.push_back(copies.emplace_back(std::make_shared<Cell>(value)).get());
    }
    FTORCH_REQUIRE(!cells.empty(), "no input is a real tensor or array");
    Operation::Shapes shapes;
    for (const ftorch_tensor output : required(outputs, output_count, "outputs")) {
      shapes.push_back(lookup<Cell>(output, "output", std::ssize(shapes)).variable().sizes().vec());
    }
    if (shapes.empty()) shapes.push_back(values[0].sizes().vec());
    const auto evaluate = [&] {
      Tensors results = solver(values, shapes);
      for (at::Tensor& result : results) result = result.flatten();
      return at::cat(results);
    };
    Checker(cells, "real input", evaluate).run(optional_tolerance, required(error, "error"));
  });
}
