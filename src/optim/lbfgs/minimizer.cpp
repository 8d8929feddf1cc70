#include "optim/lbfgs/minimizer.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <ranges>

namespace ftorch::optim {
namespace {

using SearchNumbers = std::array<double, sizeof(LineSearch) / sizeof(double)>;

// 0 for an element that the gradient presses against a bound, and 1 for the others. It is empty if
// all are free.
Vector free_elements(const Minimizer::Problem& problem, const Minimizer::Point& point) {
  Vector is_free(problem.lower.size());
  for (size_t i = 0; i < is_free.size(); ++i) {
    is_free[i] = !(point.x[i] <= problem.lower[i] && point.gradient[i] >= 0) &&
                 !(point.x[i] >= problem.upper[i] && point.gradient[i] <= 0);
  }
  if (std::ranges::count(is_free, 0) == 0) return {};
  return is_free;
}

Vector only_free(Vector vector, const Vector& is_free) {
  if (is_free.size() > 0) vector *= is_free;
  return vector;
}

double largest_free(const Vector& vector, const Vector& is_free) {
  if (vector.size() == 0) return 0;
  return is_free.size() == 0 ? std::abs(vector).max() : std::abs(vector * is_free).max();
}

double bound_ahead(const Minimizer::Problem& problem, size_t i, double direction) {
  return direction < 0 ? problem.lower[i] : problem.upper[i];
}

// The step along `direction` at which element i meets a bound.
double room(const Minimizer::Problem& problem, const Vector& x, const Vector& direction, size_t i) {
  return direction[i] == 0 ? INFINITY
                           : (bound_ahead(problem, i, direction[i]) - x[i]) / direction[i];
}

}  // namespace

std::unique_ptr<Hyperparameters> LbfgsOptions::clone() const {
  return std::make_unique<LbfgsOptions>(*this);
}

Options LbfgsOptions::options() {
  return Hyperparameters::options() +
         Options{{"max_iter", max_iter, kPositiveCount},
                 {"max_eval", max_eval, kPositiveCount},
                 {"tolerance_grad", tolerance_grad, kNonNegative},
                 {"tolerance_change", tolerance_change, kNonNegative},
                 {"history_size", history_size, kPositiveCount},
                 {"line_search_fn", line_search_fn, Choices{"strong_wolfe"}}};
}

void LbfgsOptions::check() const {
  kPositive.require("learning_rate", learning_rate);
}

ftorch_optim_progress Minimizer::progress() const {
  constexpr const char* kReasons[] = {
      "",
      "converged: the gradient is within tolerance_grad",
      "converged: the loss changes by less than tolerance_change",
      "stopped: max_iter was reached",
      "stopped: max_eval was reached",
      "stopped: the line search found no lower loss; the loss may be noisy or undefined nearby, or "
      "the gradient wrong"};
  return {finish_ != kRunning, finish_ == kGradient || finish_ == kChange,
          kReasons[finish_],   iterations_,
          evaluations_,        best_.loss};
}

Vector Minimizer::tell(const Problem& problem, Point evaluated) {
  if (evaluations_++ == 0) {
    if (!history_.empty() && history_[0].s.size() != evaluated.x.size()) history_.clear();
    origin_ = best_ = std::move(evaluated);
    loss_scale_ = std::min(1.0, std::abs(origin_.loss));
    gradient_scale_ =
        std::min(1.0, largest_free(origin_.gradient, free_elements(problem, origin_)));
    begin_search(problem);
  } else {
    continue_search(problem, std::move(evaluated));
  }
  if (finish_ == kRunning && evaluations_ >= problem.options.max_eval) finish_ = kMaxEval;
  return finish_ == kRunning ? trial_point(problem) : best_.x;
}

void Minimizer::continue_search(const Problem& problem, Point evaluated) {
  using enum LineSearch::Verdict;
  const bool has_moved = !std::ranges::equal(evaluated.x, best_.x);
  const auto verdict = search_.tell(evaluated.loss, dot(evaluated.gradient, direction_));
  if (verdict != kRejected) best_ = std::move(evaluated);
  if (verdict == kWolfe || verdict == kBlocked) return accept_best(problem, verdict == kWolfe);
  if (has_moved && !search_.is_exhausted()) return;
  search_.has_improved() ? accept_best(problem, /*may_converge=*/true) : recover(problem);
}

void Minimizer::accept_best(const Problem& problem, bool may_converge) {
  ++iterations_;
  history_.push_back({best_.x - origin_.x, best_.gradient - origin_.gradient});
  while (history_.size() > problem.options.history_size) history_.pop_front();
  if (may_converge && origin_.loss - best_.loss <= least_change(problem)) finish_ = kChange;
  origin_ = best_;
  if (finish_ == kRunning) begin_search(problem);
}

// After a search that found nothing.
void Minimizer::recover(const Problem& problem) {
  if (history_.empty()) {
    finish_ = kLineSearch;
  } else if (-search_.first_slope() <= 100 * least_change(problem)) {
    finish_ = kChange;  // rounding hides all that the step promised
  } else {
    history_.clear();
    begin_search(problem);
  }
}

double Minimizer::least_change(const Problem& problem) const {
  const double size = std::abs(best_.loss);
  return std::max(problem.options.tolerance_change * std::max(size, loss_scale_),
                  problem.precision * size);
}

void Minimizer::begin_search(const Problem& problem) {
  const auto& [x, gradient, loss] = origin_;
  const Vector is_free = free_elements(problem, origin_);
  if (!(largest_free(gradient, is_free) > problem.options.tolerance_grad * gradient_scale_)) {
    finish_ = kGradient;
    return;
  }
  if (iterations_ >= problem.options.max_iter) {
    finish_ = kMaxIter;
    return;
  }
  Vector step = newton_step(is_free);
  const size_t bounded = problem.lower.size();
  // A closed box gives a first step its length, as in L-BFGS-B.
  if (bounded > 0 && history_.empty() && std::isfinite((problem.upper - problem.lower).max())) {
    const Vector steepest = only_free(-gradient, is_free);
    if (dot(steepest, steepest) > dot(step, step)) step = steepest;
  }
  direction_ = step;
  for (size_t i = 0; i < bounded; ++i) {
    const double reach = room(problem, x, step, i);
    if (reach < 1) direction_[i] = bound_ahead(problem, i, step[i]) - x[i];
    if (reach <= 0) step[i] = 0;
  }
  double slope = dot(gradient, direction_);
  // Projection can turn a step uphill. The step itself goes downhill, as far as the first bound.
  if (!(slope < 0)) slope = dot(gradient, direction_ = step);
  if (!(slope < 0 && std::isfinite(slope))) {
    search_ = LineSearch(loss, -INFINITY, 0, 0);
    return recover(problem);
  }
  double most_step = INFINITY;
  for (size_t i = 0; i < bounded; ++i) {
    most_step = std::min(most_step, room(problem, x, direction_, i));
  }
  search_ = LineSearch(loss, slope, problem.options.learning_rate, most_step);
}

// The two-loop recursion, over the free elements alone.
Vector Minimizer::newton_step(const Vector& is_free) const {
  struct Used {
    const Pair& pair;
    double curvature, weight;
  };
  std::vector<Used> used;
  Vector step = only_free(-origin_.gradient, is_free);
  const auto move = [&](double factor, const Vector& term) {
    add_scaled(step, factor, term);
    step = only_free(std::move(step), is_free);
  };
  double scale = 0;
  for (const Pair& pair : history_ | std::views::reverse) {
    std::optional<Pair> reduced;
    if (is_free.size() > 0) reduced = Pair{is_free * pair.s, is_free * pair.y};
    const auto& [s, y, ss, sy, yy] = reduced ? *reduced : pair;
    if (!(sy > 1e-10 * std::sqrt(ss) * std::sqrt(yy))) continue;
    if (used.empty()) scale = sy / yy;
    used.push_back({pair, sy, dot(pair.s, step) / sy});
    move(-used.back().weight, pair.y);
  }
  if (used.empty()) {
    // With no curvature to go by, the length is 1, or more where that would hardly change x.
    step /= std::abs(step).max();
    return step * (std::max(1.0, 1e-3 * largest_free(origin_.x, is_free)) / sqrt(dot(step, step)));
  }
  step *= scale;
  for (const auto& [pair, curvature, weight] : used | std::views::reverse) {
    move(weight - dot(pair.y, step) / curvature, pair.s);
  }
  return step;
}

Vector Minimizer::trial_point(const Problem& problem) const {
  Vector x = origin_.x + search_.step() * direction_;
  for (size_t i = 0; i < problem.lower.size(); ++i) {
    // Rounding must neither cross a bound nor stop just short of it.
    const bool arrives = search_.step() >= room(problem, origin_.x, direction_, i);
    x[i] = arrives ? bound_ahead(problem, i, direction_[i])
                   : std::clamp(x[i], problem.lower[i], problem.upper[i]);
  }
  return x;
}

void Minimizer::restart() {
  iterations_ = evaluations_ = 0;
  finish_ = kRunning;
  best_.loss = kUnset;
}

void Minimizer::save(Archive& archive) const {
  const auto put = [&](const std::string& name, const Vector& vector) {
    archive.put("optim.search." + name, to_tensor(vector));
  };
  for (size_t i = 0; i < history_.size(); ++i) {
    put(c10::str("s.", i), history_[i].s);
    put(c10::str("y.", i), history_[i].y);
  }
  archive.put_integer("optim.search.evaluations", evaluations_);
  if (!has_begun()) return;
  archive.put_integer("optim.search.iterations", iterations_);
  archive.put_integer("optim.search.finish", finish_);
  put("scalars", {origin_.loss, best_.loss, loss_scale_, gradient_scale_});
  put("line", {std::bit_cast<SearchNumbers>(search_).data(), SearchNumbers().size()});
  put("origin", origin_.x);
  put("origin_gradient", origin_.gradient);
  put("best", best_.x);
  put("best_gradient", best_.gradient);
  if (finish_ == kRunning) put("direction", direction_);
}

Minimizer Minimizer::load(const Archive& archive, int64_t size) {
  const auto get = [&](const std::string& name, int64_t length) {
    return to_vector(archive.get("optim.search." + name, at::kDouble, {length}));
  };
  Minimizer loaded;
  for (size_t i = 0; archive.contains(c10::str("optim.search.s.", i)); ++i) {
    loaded.history_.push_back({get(c10::str("s.", i), size), get(c10::str("y.", i), size)});
  }
  loaded.evaluations_ = archive.count("optim.search.evaluations");
  if (!loaded.has_begun()) return loaded;
  loaded.iterations_ = archive.count("optim.search.iterations");
  const int64_t finish = archive.count("optim.search.finish");
  FTORCH_REQUIRE_SAVED(finish <= kLineSearch, "has the unknown reason ", finish, " for finishing");
  loaded.finish_ = static_cast<Finish>(finish);
  const Vector scalars = get("scalars", 4);
  loaded.origin_ = {get("origin", size), get("origin_gradient", size), scalars[0]};
  loaded.best_ = {get("best", size), get("best_gradient", size), scalars[1]};
  loaded.loss_scale_ = scalars[2];
  loaded.gradient_scale_ = scalars[3];
  SearchNumbers line;
  std::ranges::copy(get("line", line.size()), line.begin());
  loaded.search_ = std::bit_cast<LineSearch>(line);
  if (loaded.finish_ == kRunning) loaded.direction_ = get("direction", size);
  return loaded;
}

}  // namespace ftorch::optim
