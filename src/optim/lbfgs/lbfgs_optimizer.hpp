// L-BFGS as an optimizer: the trainable parameters, end to end, are the minimizer's vector.
#pragma once

#include "optim/lbfgs/minimizer.hpp"
#include "optim/optimizer.hpp"

namespace ftorch::optim {

class LbfgsOptimizer final : public Optimizer {
 public:
  LbfgsOptimizer() : Optimizer("LBFGS", std::make_unique<LbfgsOptions>()) {}

  void add_group(const NamedCells& parameters, std::span<const ftorch_option> options) override;
  // New bounds restart the search.
  void set_bounds(const Cell& parameter, const at::Tensor& lower, const at::Tensor& upper) override;

  bool needs_loss() const override { return true; }
  ftorch_optim_progress progress() const;
  void restart() { minimizer_.restart(); }

  std::vector<std::string> state_names(const Cell&) const override { return {}; }
  at::Tensor state(const Cell&, std::string_view) const override { fail_on_state(); }
  void set_state(const Cell&, std::string_view, const at::Tensor&) override { fail_on_state(); }

 private:
  [[noreturn]] static void fail_on_state();

  void check_step(std::optional<double> loss) const override;
  // Takes the loss and gradients at the present parameters, moves them to the next point to
  // evaluate or at last to the best, and clears the gradients.
  void take_step(std::optional<double> loss) override;
  int64_t evaluations() const override { return progress().evaluations; }

  // source(entry) broadcasts to the entry's shape, or is undefined.
  Vector gather(c10::function_ref<at::Tensor(const Entry&)> source, double missing) const;
  Vector values() const;
  Vector gradients() const;
  void set_values(const Vector& x);
  double precision() const;

  void save_state(Archive& archive) const override;
  void prepare_load_state(const Archive& archive,
                          std::span<const std::unique_ptr<Hyperparameters>> groups,
                          Changes& changes) override;

  Minimizer minimizer_;
  Vector asked_;  // the point that the last step left in the parameters, as their kinds hold it
};

}  // namespace ftorch::optim
