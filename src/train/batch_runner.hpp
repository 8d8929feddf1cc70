// Runs minibatches of one size, through the same calls and the same graph that a user's loop would.
#pragma once

#include "ftorch/graph.h"
#include "ftorch/train.h"
#include "train/dataset.hpp"
#include "train/settings.hpp"

namespace ftorch::train {

struct Problem {
  ftorch_model model;
  ftorch_optim optimizer;
  const Settings& settings;
  std::vector<std::shared_ptr<Cell>> penalized;
  ftorch_fit_callbacks callbacks;
};

class BatchRunner {
 public:
  enum class Work { kStep, kAccumulate, kEvaluate };

  BatchRunner(const Problem& problem, const Dataset& data, int64_t size, Work work);
  BatchRunner(const BatchRunner&) = delete;
  BatchRunner& operator=(const BatchRunner&) = delete;

  // Returns the batch's loss. kAccumulate adds `share` times its gradient to those there are.
  double run(std::span<const int64_t> positions, double share);
  std::string path() const;
  // Takes part in the step of the other ranks.
  static void step_without_samples(const Problem& problem);

 private:
  // A graph follows only the tensors that have handles.
  struct Handles : std::vector<ftorch_tensor> {
    ~Handles() { std::ranges::for_each(*this, ftorch_release); }
    void add(std::shared_ptr<Object> cell) { give_handle(&emplace_back(), std::move(cell)); }
  };
  enum Result { kLoss, kShare };

  void body();
  at::Tensor named_loss(const Handles& outputs, Loans& loans) const;
  void call_objective(Handles& outputs);
  void add_penalty();
  static void update(const Problem& problem);

  const Problem& problem_;
  const Dataset& data_;
  Work work_;
  Tensors batch_;
  Handles fields_, results_;
  ftorch_graph graph_ = nullptr;
  std::unique_ptr<ftorch_graph, void (*)(ftorch_graph*)> owns_graph_{
      &graph_, [](ftorch_graph* graph) { ftorch_release(*graph); }};
};

}  // namespace ftorch::train
