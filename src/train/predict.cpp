#include "train/predict.hpp"

#include <ATen/ops/empty.h>

#include "tensor/describe.hpp"
#include "train/dataset.hpp"
#include "train/mode_scope.hpp"

namespace ftorch::train {

Tensors predict(Model& model, const Tensors& inputs, int64_t batch_size) {
  FTORCH_REQUIRE(batch_size >= 1, "batch_size must be at least 1, not ", batch_size);
  const ModeScope evaluation(model, false);
  const int64_t count = inputs[0].size(0);
  Tensors results;
  int64_t done = 0;
  do {  // with no samples, one empty batch gives the shapes
    const int64_t size = std::min(batch_size, count - done);
    std::vector<std::shared_ptr<Cell>> owned;
    std::vector<const Cell*> cells;
    for (const at::Tensor& input : inputs) {
      // A copy, since a model may change its input in place.
      const at::Tensor part = model.adapt(input.narrow(0, done, size)).contiguous();
      cells.push_back(
          owned.emplace_back(std::make_shared<Cell>(part.is_alias_of(input) ? part.clone() : part))
              .get());
    }
    const auto outputs = model.call(cells, /*requires_grad=*/false);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const at::Tensor& output = outputs[i]->variable();
      FTORCH_REQUIRE(output.dim() > 0 && output.size(0) == size, "for ", counted(size, "sample"),
                     ", the model's ", ordinal(i), " result is ", describe(output),
                     ", whose first dimension doesn't count them");
      if (done == 0) {
        std::vector<int64_t> shape = output.sizes().vec();
        shape[0] = count;
        results.push_back(at::empty(shape, output.options()));
      }
      FTORCH_REQUIRE(outputs.size() >= results.size() && i < results.size() &&
                         output.sizes().slice(1) == results[i].sizes().slice(1),
                     "the model's results change shape from batch to batch");
      results[i].narrow(0, done, size).copy_(output);
    }
    done += size;
  } while (done < count);
  return results;
}

}  // namespace ftorch::train
