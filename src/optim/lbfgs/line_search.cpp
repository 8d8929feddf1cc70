#include "optim/lbfgs/line_search.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace ftorch::optim {
namespace {

using Sample = LineSearch::Sample;

constexpr double kDecrease = 1e-4;
constexpr double kCurvature = 0.9;
constexpr int kMostTrials = 50;

bool is_defined(const Sample& sample) {
  return std::isfinite(sample.loss) && std::isfinite(sample.slope);
}

// Where the cubic through two samples is least, with `from` at 0 and `to` at 1. NaN if nowhere.
double cubic_minimum(const Sample& from, const Sample& to) {
  const double width = to.step - from.step;
  const double start = from.slope * width, end = to.slope * width;
  const double bend = start + end - 3 * (to.loss - from.loss);
  const double root = std::sqrt(bend * bend - start * end);
  return 1 - (end + root - bend) / (end - start + 2 * root);
}

}  // namespace

LineSearch::LineSearch(double loss, double slope, double first_step, double most_step)
    : origin_{0, loss, slope},
      low_(origin_),
      step_(std::min(first_step, most_step)),
      most_step_(most_step) {
  high_.step = std::numeric_limits<double>::infinity();
}

bool LineSearch::is_exhausted() const {
  const double most_gain = std::abs((high_.step - low_.step) * low_.slope);
  return trials_ >= kMostTrials ||
         most_gain <= std::numeric_limits<double>::epsilon() * std::abs(low_.loss);
}

LineSearch::Verdict LineSearch::tell(double loss, double slope) {
  const Sample trial{step_, loss, slope};
  ++trials_;
  if (!is_defined(trial) || loss > origin_.loss + kDecrease * step_ * origin_.slope ||
      loss >= low_.loss) {
    high_ = trial;
    step_ = interpolate();
    return Verdict::kRejected;
  }
  if (slope < 0 && (step_ >= most_step_ || !is_defined(high_))) return Verdict::kBlocked;
  if (std::abs(slope) <= -kCurvature * origin_.slope) return Verdict::kWolfe;
  const Sample previous = std::exchange(low_, trial);
  if (slope * (high_.step - trial.step) >= 0) high_ = previous;
  if (std::isfinite(high_.step)) {
    step_ = interpolate();
  } else {
    const double reach = cubic_minimum(previous, trial);
    step_ = std::min(most_step_, std::lerp(previous.step, trial.step,
                                           reach > 1 ? std::clamp(reach, 2.1, 10.0) : 10));
  }
  return Verdict::kBetter;
}

double LineSearch::interpolate() const {
  double fraction = 0.25;
  if (is_defined(high_)) {
    const double descent = low_.slope * (low_.step - high_.step);
    const double quadratic = descent / (2 * (high_.loss - low_.loss + descent));
    const double cubic = cubic_minimum(low_, high_);
    // A cubic stays too close to a steep rise (More and Thuente, 1994).
    const double guess = std::isnan(cubic) ? quadratic : std::min(cubic, (cubic + quadratic) / 2);
    if (!std::isnan(guess)) fraction = std::clamp(guess, 1e-3, 0.9);
  }
  return std::lerp(low_.step, high_.step, fraction);
}

}  // namespace ftorch::optim
