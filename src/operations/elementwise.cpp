// Elementwise functions of one tensor.
#include <ATen/ops/dropout.h>
#include <ATen/ops/elu.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/selu.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/softplus.h>

#include "operations/formulas.hpp"

namespace ftorch {

at::Tensor elementwise(int32_t operation, Operands& in) {
  const Operand operand = in(0, "operand");
  const auto real = [&] { return as_real(operand.tensor()); };
  switch (operation) {
    case FTORCH_UNARY_NEG:
      return operand.tensor().neg();
    case FTORCH_UNARY_DETACH:
      return operand.tensor().detach();
    case FTORCH_UNARY_INVERT:
      return operand.mask().logical_not();
    case FTORCH_UNARY_ABS:
      return operand.tensor().abs();
    case FTORCH_UNARY_RELU:
      return operand.tensor().relu();
    case FTORCH_UNARY_SQRT:
      return real().sqrt();
    case FTORCH_UNARY_EXP:
      return real().exp();
    case FTORCH_UNARY_LOG:
      return real().log();
    case FTORCH_UNARY_LOG10:
      return real().log10();
    case FTORCH_UNARY_SIN:
      return real().sin();
    case FTORCH_UNARY_COS:
      return real().cos();
    case FTORCH_UNARY_TAN:
      return real().tan();
    case FTORCH_UNARY_ASIN:
      return real().asin();
    case FTORCH_UNARY_ACOS:
      return real().acos();
    case FTORCH_UNARY_ATAN:
      return real().atan();
    case FTORCH_UNARY_SINH:
      return real().sinh();
    case FTORCH_UNARY_COSH:
      return real().cosh();
    case FTORCH_UNARY_TANH:
      return real().tanh();
    case FTORCH_UNARY_ASINH:
      return real().asinh();
    case FTORCH_UNARY_ACOSH:
      return real().acosh();
    case FTORCH_UNARY_ATANH:
      return real().atanh();
    case FTORCH_UNARY_ERF:
      return real().erf();
    case FTORCH_UNARY_ERFC:
      return real().erfc();
    case FTORCH_UNARY_SIGMOID:
      return real().sigmoid();
    case FTORCH_UNARY_SOFTPLUS: {
      const double beta = in(1, "beta").real_or(1);
      FTORCH_REQUIRE(beta > 0, "beta must be above 0, not ", beta);
      return at::softplus(real(), beta);
    }
    case FTORCH_UNARY_LEAKY_RELU:
      return at::leaky_relu(real(), in(1, "negative_slope").real_or(0.01));
    case FTORCH_UNARY_ELU:
      return at::elu(real(), in(1, "alpha").real_or(1));
    case FTORCH_UNARY_SELU:
      return at::selu(real());
    case FTORCH_UNARY_GELU:
      return at::gelu(real(), in(1, "approximate").flag_or(false) ? "tanh" : "none");
    case FTORCH_UNARY_SILU:
      return at::silu(real());
    case FTORCH_UNARY_DROPOUT: {
      const double p = in(1, "p").real_or(0.5);
      FTORCH_REQUIRE(p >= 0 && p <= 1, "p must be from 0 to 1, not ", p);
      return at::dropout(real(), p, in(2, "training").flag_or(true));
    }
  }
  return {};
}

}  // namespace ftorch
