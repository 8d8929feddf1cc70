#pragma once

#include "model/model.hpp"

namespace ftorch::train {

// The model's results for all the samples, in evaluation mode and with no history.
Tensors predict(Model& model, const Tensors& inputs, int64_t batch_size);

}  // namespace ftorch::train
