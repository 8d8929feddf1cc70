#include "train/dataset.hpp"

#include <ATen/ExpandUtils.h>

#include "core/checksum.hpp"
#include "loss/loss.hpp"
#include "samples/rows.hpp"

namespace ftorch::train {
namespace {

void require_count(const at::Tensor& samples, const Operand& given, const at::Tensor& first,
                   bool samples_last) {
  FTORCH_REQUIRE(samples.size(0) == first.size(0), given.name(), " has ",
                 counted(samples.size(0), "sample"), ", but the first input has ", first.size(0),
                 samples_last ? "; samples come last in a plain array, and first in a tensor"
                              : "; samples come first");
}

}  // namespace

Tensors read_inputs(const Operand& inputs, bool samples_last) {
  const Tensors read = read_samples(inputs, samples_last);
  for (const at::Tensor& input : read) require_count(input, inputs, read[0], samples_last);
  return read;
}

Dataset::Dataset(const Operand& inputs, const Operand& targets, const Operand& weights,
                 bool samples_last, const Model& model, bool has_classes)
    : has_targets(targets.is_given()), has_weights(weights.is_given()) {
  const auto add = [&](const at::Tensor& samples, const Operand& given) {
    fields.push_back(model.adapt(samples).contiguous());
    require_count(samples, given, fields[0], samples_last);
    require_finite_samples(fields.back(), given.name());
    return fields.back();
  };
  for (const at::Tensor& input : read_inputs(inputs, samples_last)) add(input, inputs);
  input_count = fields.size();
  if (has_targets) {
    const at::Tensor added = add(read_one(targets, samples_last), targets);
    if (has_classes && !added.is_floating_point()) {
      fields.back() = added.to(at::kLong);
      masses_ = fields.back().ne(kIgnoredClass);
    }
  }
  if (has_weights) {
    at::Tensor added = read_one(weights, samples_last);
    if (added.dim() == 2) added = added.squeeze(1);
    added = add(added.is_floating_point() ? added : added.to(at::kDouble), weights);
    FTORCH_REQUIRE(!added.lt(0).any().item<bool>(), weights.name(), " must be 0 or more");
    while (masses_.defined() && added.dim() < masses_.dim()) added = added.unsqueeze(-1);
    const bool fits = masses_.defined() && at::is_expandable_to(added.sizes(), masses_.sizes());
    masses_ = fits ? added.mul(masses_) : added;  // the loss refuses weights that don't fit
  }
  if (!masses_.defined() || size() == 0) return;
  masses_ = masses_.to(at::kCPU, at::kDouble).reshape({size(), -1}).mean(1);
}

double Dataset::mass(std::span<const int64_t> positions) const {
  if (!masses_.defined()) return static_cast<double>(positions.size());
  const double* each = masses_.const_data_ptr<double>();
  double total = 0;
  for (const int64_t position : positions) total += each[position];
  return total;
}

double Dataset::mass() const {
  return masses_.defined() && size() > 0 ? masses_.sum().item<double>()
                                         : static_cast<double>(size());
}

uint32_t Dataset::checksum(uint32_t so_far) const {
  for (const at::Tensor& field : fields) {
    so_far = crc32(field.cpu().const_data_ptr(), field.nbytes(), so_far);
  }
  return so_far;
}

}  // namespace ftorch::train
