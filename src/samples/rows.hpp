// Tensors whose first dimension counts samples.
#pragma once

#include <span>

#include "operations/operands.hpp"

namespace ftorch {

// An operand's tensors, with no history, and with a plain array's samples first. A plain vector of
// reals is one feature.
std::vector<at::Tensor> read_samples(const Operand& operand, bool samples_last);
at::Tensor read_one(const Operand& operand, bool samples_last);
// The view of a plain array in which samples come first.
HostArray sample_array(const Operand& operand, bool samples_last);
bool is_plain_array(const Operand& operand);

// Fails, naming the first such sample from 1, if a value is NaN or infinite.
void require_finite_samples(const at::Tensor& samples, const std::string& name);

// From libtorch's generator, for a caller that gives no seed.
int64_t random_seed();

// batch[i] = samples[positions[i]], where both are contiguous.
void gather_rows(const at::Tensor& samples, std::span<const int64_t> positions,
                 const at::Tensor& batch);

}  // namespace ftorch
