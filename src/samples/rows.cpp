#include "samples/rows.hpp"

#include <ATen/ops/index_select.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/tensor.h>

#include <cstring>
#include <numeric>

#include "optim/gradients.hpp"
#include "tensor/describe.hpp"

namespace ftorch {

bool is_plain_array(const Operand& operand) {
  return operand.form() == FTORCH_OPERAND_ARRAY || operand.form() == FTORCH_OPERAND_LOGICALS;
}

std::vector<at::Tensor> read_samples(const Operand& operand, bool samples_last) {
  std::vector<at::Tensor> tensors = operand.tensors();
  FTORCH_REQUIRE(!tensors.empty(), operand.name(), " is an empty list");
  for (at::Tensor& tensor : tensors) {
    FTORCH_REQUIRE(tensor.dim() > 0, operand.name(), " must have a dimension of samples");
    if (tensor.requires_grad()) tensor = tensor.detach();
    if (!is_plain_array(operand)) continue;
    if (samples_last) tensor = reverse_dims(tensor);
    if (tensor.dim() == 1 && tensor.is_floating_point()) tensor = tensor.unsqueeze(1);
  }
  return tensors;
}

at::Tensor read_one(const Operand& operand, bool samples_last) {
  const std::vector<at::Tensor> tensors = read_samples(operand, samples_last);
  FTORCH_REQUIRE(tensors.size() == 1, operand.name(), " must be one tensor or array");
  return tensors[0];
}

HostArray sample_array(const Operand& operand, bool samples_last) {
  HostArray array = operand.array();
  array.require_writable(operand.name());
  Extents reversed(array.shape().size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  if (samples_last) array.permute(reversed);
  return array;
}

void require_finite_samples(const at::Tensor& samples, const std::string& name) {
  if (!samples.is_floating_point() || samples.numel() == 0 || optim::is_finite(samples)) return;
  const at::Tensor is_good = samples.isfinite().reshape({samples.size(0), -1}).all(1);
  fail(FTORCH_BAD_ARGUMENT, "the ", ordinal(is_good.to(at::kByte).argmin().item<int64_t>()),
       " sample of ", name, " holds NaN or infinity, as ", describe(samples.scalar_type()));
}

int64_t random_seed() {
  return at::randint(INT64_MAX, {}, at::kLong).item<int64_t>();
}

void gather_rows(const at::Tensor& samples, std::span<const int64_t> positions,
                 const at::Tensor& batch) {
  if (batch.numel() == 0) return;
  if (!samples.is_cpu()) {
    const at::Tensor indices = at::tensor(at::IntArrayRef(positions.data(), positions.size()));
    at::index_select_out(const_cast<at::Tensor&>(batch), samples, 0, indices.to(samples.device()));
    return;
  }
  const size_t bytes = batch.nbytes() / positions.size();
  const auto* from = static_cast<const char*>(samples.const_data_ptr());
  auto* to = static_cast<char*>(batch.mutable_data_ptr());
  for (const int64_t position : positions) {
    std::memcpy(std::exchange(to, to + bytes), from + position * bytes, bytes);
  }
}

}  // namespace ftorch
