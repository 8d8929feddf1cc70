// Limited-memory BFGS in a box, by reverse communication. Elements that the gradient presses
// against a bound are held. The others take the quasi-Newton step, which is projected into the box,
// and a line search runs along the straight line through that point.
#pragma once

#include <deque>

#include "archive/archive.hpp"
#include "optim/hyperparameters.hpp"
#include "optim/lbfgs/line_search.hpp"
#include "optim/lbfgs/vectors.hpp"

namespace ftorch::optim {

struct LbfgsOptions final : Hyperparameters {
  double max_iter = 100'000;
  double max_eval = 125'000;
  double tolerance_grad = 1e-7;
  double tolerance_change = 1e-12;
  double history_size = 30;
  double line_search_fn = 0;

  LbfgsOptions() { learning_rate = 1; }
  std::unique_ptr<Hyperparameters> clone() const override;
  Options options() override;
  void check() const override;
};

class Minimizer {
 public:
  struct Point {
    Vector x, gradient;
    double loss = kUnset;
  };
  struct Problem {
    const LbfgsOptions& options;
    const Vector& lower;  // both are empty if nothing has a bound
    const Vector& upper;
    double precision;  // of the coarsest kind among the parameters
  };

  bool has_begun() const { return evaluations_ > 0; }
  ftorch_optim_progress progress() const;

  // Takes the point that was last asked for, or any with finite values to begin with. Returns the
  // point to evaluate next or, once it has finished, the best.
  Vector tell(const Problem& problem, Point evaluated);
  // Keeps only the curvature.
  void restart();

  void save(Archive& archive) const;
  // `size` is the length of x.
  static Minimizer load(const Archive& archive, int64_t size);

 private:
  enum Finish { kRunning, kGradient, kChange, kMaxIter, kMaxEval, kLineSearch };
  struct Pair {
    Vector s, y;  // the changes in x and in the gradient
    double ss = dot(s, s), sy = dot(s, y), yy = dot(y, y);
  };

  void continue_search(const Problem& problem, Point evaluated);
  void accept_best(const Problem& problem, bool may_converge);
  void recover(const Problem& problem);
  void begin_search(const Problem& problem);
  Vector newton_step(const Vector& is_free) const;
  Vector trial_point(const Problem& problem) const;
  double least_change(const Problem& problem) const;

  Point origin_, best_;
  Vector direction_;
  LineSearch search_;
  std::deque<Pair> history_;  // oldest first
  // At most 1: small losses and gradients are judged against those at the start.
  double loss_scale_ = 1, gradient_scale_ = 1;
  int64_t iterations_ = 0, evaluations_ = 0;
  Finish finish_ = kRunning;
};

}  // namespace ftorch::optim
