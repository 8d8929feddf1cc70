// Conversions and random tensors.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>

#include "operations/formulas.hpp"
#include "tensor/describe.hpp"

namespace ftorch {
namespace {

at::ScalarType kind_or(const Operand& dtype, at::ScalarType fallback) {
  return dtype.is_given() ? kind_from_code(dtype.integer()) : fallback;
}

at::Tensor random(Operands& in, bool is_normal) {
  const Operand shape = in(0, "shape"), seed = in(2, "seed");
  const at::Tensor mold = shape.form() == FTORCH_OPERAND_TENSOR ? shape.tensor() : at::Tensor();
  const Extents extents =
      mold.defined() ? Extents(mold.sizes().begin(), mold.sizes().end()) : shape.integers();
  const at::Device device = mold.defined() ? mold.device() : at::kCPU;
  const auto kind = kind_or(in(1, "dtype"), mold.defined() ? mold.scalar_type() : at::kFloat);
  FTORCH_REQUIRE(at::isFloatingType(kind), "dtype must be real, not ", describe(kind));
  std::optional<at::Generator> generator;
  if (seed.is_given()) {
    refuse_replay("draws random numbers from a seed of their own");
    generator = at::detail::createCPUGenerator(seed.integer());
  }
  const at::Tensor drawn = at::empty(checked_shape(extents),
                                     at::TensorOptions(kind).device(generator ? at::kCPU : device));
  return (is_normal ? drawn.normal_(0, 1, generator) : drawn.uniform_(0, 1, generator)).to(device);
}

}  // namespace

at::Tensor creation(int32_t operation, Operands& in) {
  switch (operation) {
    case FTORCH_MAKE_CONVERT: {
      const at::Tensor source = in(0, "source").tensor();
      return source.to(kind_or(in(1, "dtype"), source.scalar_type()));
    }
    case FTORCH_MAKE_RANDOM_UNIFORM:
    case FTORCH_MAKE_RANDOM_NORMAL:
      return random(in, operation == FTORCH_MAKE_RANDOM_NORMAL);
  }
  return {};
}

}  // namespace ftorch
