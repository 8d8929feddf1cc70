// An exponential moving average of weights, as torch.optim.swa_utils keeps it.
#pragma once

#include "archive/archive.hpp"
#include "tree/changes.hpp"
#include "tree/tree.hpp"

namespace ftorch {

class Ema final : public Object {
 public:
  static constexpr ObjectType kType{"a moving average"};
  static constexpr double kDefaultDecay = 0.999;

  Ema(const NamedCells& parameters, double decay);

  // The first update copies the weights.
  void update();
  // Puts the averages into the weights, or the weights back.
  void swap();
  at::Tensor average(const Cell& parameter) const;

  void save(Archive& archive) const;
  void prepare_load(const Archive& archive, Changes& changes);

 private:
  struct Entry {
    Parameter parameter;
    at::Tensor average;
    at::Tensor set_aside;  // the weights, while they are swapped out
  };

  std::vector<Entry> entries_;
  double decay_;
  int64_t updates_ = 0;
  bool is_swapped_ = false;
};

}  // namespace ftorch
