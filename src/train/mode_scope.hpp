#pragma once

#include "model/model.hpp"

namespace ftorch::train {

// Puts a model in training or evaluation mode for a while.
class ModeScope {
 public:
  ModeScope(Model& model, bool is_training) : model_(model), earlier_(model.is_training()) {
    if (earlier_ != is_training) model.set_training(is_training);
  }
  ModeScope(const ModeScope&) = delete;
  ModeScope& operator=(const ModeScope&) = delete;
  ~ModeScope() {
    if (model_.is_training() != earlier_) model_.set_training(earlier_);
  }

 private:
  Model& model_;
  bool earlier_;
};

}  // namespace ftorch::train
