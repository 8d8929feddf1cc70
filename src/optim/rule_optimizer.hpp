// An optimizer that steps each parameter by an Algorithm, and keeps its state.
#pragma once

#include "optim/optimizer.hpp"
#include "optim/state.hpp"

namespace ftorch::optim {

class RuleOptimizer final : public Optimizer {
 public:
  RuleOptimizer(const char* name, std::unique_ptr<Algorithm> defaults)
      : Optimizer(name, std::move(defaults)) {}

  void add_group(const NamedCells& parameters, std::span<const ftorch_option> options) override;

  std::vector<std::string> state_names(const Cell& parameter) const override;
  at::Tensor state(const Cell& parameter, std::string_view name) const override;
  void set_state(const Cell& parameter, std::string_view name, const at::Tensor& value) override;

 private:
  struct Computed {
    size_t position;
    at::Tensor value;
    StateTensors tensors;
  };

  const Algorithm& algorithm_of(const Entry& entry) const {
    return static_cast<const Algorithm&>(group(entry.group));
  }
  // Skips parameters that have no gradient.
  void take_step(std::optional<double> loss) override;
  bool accepts_gradients();
  Computed compute_with_tensors(size_t position) const;
  void queue_on_host(size_t position);
  void run_on_host() const;
  void finish_step();

  void save_state(Archive& archive) const override;
  void prepare_load_state(const Archive& archive,
                          std::span<const std::unique_ptr<Hyperparameters>> groups,
                          Changes& changes) override;

  std::vector<State> states_;
  // Members only so that steps reuse their memory.
  std::vector<size_t> stepped_;
  std::vector<HostUpdate> host_updates_;
  std::vector<size_t> host_counts_;  // by group
};

}  // namespace ftorch::optim
