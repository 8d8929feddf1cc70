// Keeps one optimizer on each rank in step with the others. pages/mpi.md states the rules.
#pragma once

#include "core/strided.hpp"
#include "distributed/buckets.hpp"
#include "optim/optimizer.hpp"

namespace ftorch::optim {

void list_options(distributed::Facts& facts, Hyperparameters& group, size_t index);

// Whatever takes the name of a `call` is collective.
class Replicas {
 public:
  using Communicator = distributed::Communicator;

  struct Options {
    bool sums;  // instead of averaging
    distributed::Buckets::Options buckets;
  };

  // Collective. Gives the optimizer the parameters and state that it has on rank 0.
  static void distribute(Optimizer& optimizer, std::unique_ptr<Communicator> ranks,
                         Options options);

  Communicator& ranks() const { return *ranks_; }

  // A rank's weight in means. With none, each rank that has a gradient weighs 1.
  struct Weighting {
    bool sums;
    std::optional<double> sample_count;
  };
  Weighting weighting;
  // This rank's weight, were it to have gradients. Fails for a bad count.
  double weight() const;

  // Combines the gradients, unless that is done, and the loss if there is one. `check` is the
  // caller's own, and `arguments` must agree.
  std::optional<double> reduce(const char* call, Communicator::Work check = {},
                               c10::ArrayRef<double> arguments = {},
                               std::optional<double> loss = {});
  double reduce_value(const char* call, double value);
  // Leaves out the optimizer's parameters. What is the same on all ranks stays as it is.
  void average(const char* call, c10::function_ref<NamedCells()> find);
  // Shares rank 0's values of parameters that are about to be added.
  void admit(const char* call, const NamedCells& parameters, Communicator::Work check);

  // Whether the gradients are as the last reduction left them, and so the same on all ranks.
  bool are_reduced() const;
  void mark_reduced();
  void forget_gradients();
  // Scaling is each rank's own affair, so the next reduction does the checking: that the factor is
  // finite, and that the ranks agree on it if the gradients were reduced. False for a bad factor.
  bool accepts_factor(double factor);
  // " on rank 2", if the reduced gradients are not finite because of that rank's.
  const std::string& origin_of_nonfinite() const { return origin_of_nonfinite_; }

  // The form of the parameters and the options, and perhaps checksums of the parameters.
  void list_facts(distributed::Facts& facts, bool with_values) const;

 private:
  struct Seen {
    at::Tensor gradient;
    int64_t version;
  };

  Replicas(Optimizer& optimizer, std::unique_ptr<Communicator> ranks, bool sums)
      : weighting{sums, optimizer.early_sample_count},
        optimizer_(optimizer),
        ranks_(std::move(ranks)) {}

  Changes prepare_values(const char* call, const NamedCells& parameters);
  Changes prepare_state(const char* call);
  void require_new_gradients() const;
  void arrange_gradients();
  std::vector<double> find_wanted(bool is_irregular, bool contributes);
  void find_origin_of_nonfinite(bool is_here);
  void combine(const std::vector<double>& wanted, double weight);

  Optimizer& optimizer_;
  std::unique_ptr<Communicator> ranks_;
  std::optional<distributed::Buckets> buckets_;
  std::vector<Extents> strides_;  // in which all ranks lay out each gradient
  std::vector<Seen> reduced_;
  double last_weight_ = 1;
  double factor_ = 1;  // on the reduced gradients, since the ranks last met
  std::optional<double> bad_factor_;
  uint64_t reductions_ = 0;
  std::string origin_of_nonfinite_;
};

}  // namespace ftorch::optim
