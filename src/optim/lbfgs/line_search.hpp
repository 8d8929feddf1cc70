// A search along one direction for a step that meets the strong Wolfe conditions (Nocedal and
// Wright, Numerical Optimization, section 3.5), one trial at a time.
#pragma once

namespace ftorch::optim {

// Holds only doubles, so that a checkpoint can keep it as a vector.
class LineSearch {
 public:
  struct Sample {
    double step = 0, loss = 0, slope = 0;
  };
  enum class Verdict {
    kWolfe,     // accept the trial
    kBlocked,   // accept it, because a bound or an undefined loss lies ahead
    kBetter,    // it is the best so far; try step()
    kRejected,  // try step()
  };

  LineSearch() = default;
  // The slope is negative.
  LineSearch(double loss, double slope, double first_step, double most_step);

  double step() const { return step_; }
  double first_slope() const { return origin_.slope; }
  bool has_improved() const { return low_.step > 0; }
  // Whether further trials are of no use.
  bool is_exhausted() const;

  // The loss and slope at step(). Either may be NaN or infinite.
  Verdict tell(double loss, double slope);

 private:
  double interpolate() const;

  // A minimum lies between `low_`, the best sample, and `high_`, if that has a step of its own.
  Sample origin_, low_, high_;
  double step_ = 0, most_step_ = 0, trials_ = 0;
};

}  // namespace ftorch::optim
