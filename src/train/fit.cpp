#include "train/fit.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/randperm.h>
#include <c10/core/GradMode.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "loss/loss.hpp"
#include "optim/lbfgs/lbfgs_optimizer.hpp"
#include "samples/rows.hpp"
#include "train/budget_schedule.hpp"
#include "train/mode_scope.hpp"
#include "train/run_state.hpp"
#include "train/team.hpp"

namespace ftorch::train {
namespace {

namespace fs = std::filesystem;
using Work = BatchRunner::Work;

constexpr double kSecondsBetweenCheckpoints = 30;

// Found now, and not after the first hour of training.
void require_writable(const std::string& path) {
  if (path.empty()) return;
  const bool is_folder = fs::is_directory(path);
  if (is_folder || access(fs::absolute(path).parent_path().c_str(), W_OK) != 0) {
    fail(FTORCH_FILE_ERROR, "cannot write '", path,
         "': ", std::strerror(is_folder ? EISDIR : errno));
  }
}

class Fit {
 public:
  Fit(const Problem& problem, const Dataset& training, const Dataset* validation,
      const Files& files)
      : problem_(problem),
        settings_(problem.settings),
        training_(training),
        validation_(validation),
        files_(files),
        model_(share(lookup<Model>(problem.model, "model"))),
        optimizer_(share(lookup<optim::Optimizer>(problem.optimizer, "optimizer"))),
        lbfgs_(dynamic_cast<optim::LbfgsOptimizer*>(optimizer_.get())),
        batch_size_(static_cast<int64_t>(settings_.batch_size)),
        team_(*optimizer_),
        parts_{.model = state_cells(*model_), .tree = {}, .optimizer = optimizer_.get()} {
    agree();
    count_samples();
    check();
  }

  History run_or_undo() {
    Archive before;
    for (const Archive shared = parts_.save(); const auto& [name, value] : shared.tensors()) {
      before.put(name, value.clone());
    }
    optim::Replicas* const replicas = optimizer_->replicas();
    const bool were_reduced = replicas && replicas->are_reduced();
    try {
      return run();
    } catch (...) {
      parts_.scheduler = nullptr;
      parts_.prepare_load(before, /*restore_random=*/true).commit();
      if (were_reduced) replicas->mark_reduced();
      throw;
    }
  }

 private:
  void agree() const {
    Settings settings = settings_;
    team_.agree([&](distributed::Facts& facts) {
      for (const optim::Option& option : settings.common()) facts.add(option.get(), option.name());
      facts.add(validation_ ? "given" : "absent", "the validation data");
      facts.add("'" + files_.checkpoint + "'", "the checkpoint");
    });
  }

  void count_samples() {
    const auto count = [&](const Dataset& data, const char* samples, const char* name) {
      const auto [size, mass] = team_.sum(data.size(), data.mass());
      FTORCH_REQUIRE(size > 0, "there are no ", samples);
      FTORCH_REQUIRE(mass > 0, "no sample of ", name, " counts: each has no weight, or the class ",
                     kIgnoredClass);
      return size;
    };
    samples_ = count(training_, "samples", "inputs");
    validation_samples_ =
        validation_ ? count(*validation_, "validation samples", "validation_inputs") : 0;
    largest_ = team_.largest(training_.size());
    used_ = largest_ - (settings_.drop_last ? largest_ % batch_size_ : 0);
    FTORCH_REQUIRE(used_ > 0, "drop_last leaves no batch: there are ", counted(largest_, "sample"),
                   ", and batch_size is ", batch_size_);
  }

  int64_t batches_in_epoch() const { return (used_ + batch_size_ - 1) / batch_size_; }

  // This also leaves the weight that a step of L-BFGS needs.
  void average_buffers() const {
    if (!team_.is_distributed()) return;
    team_.weigh(training_.mass());
    team_.average_buffers(*parts_.model);
  }

  void check() const {
    FTORCH_REQUIRE(validation_ || (!is_set(settings_.patience) && !settings_.restore_best),
                   "patience and restore_best need validation data");
    FTORCH_REQUIRE(!lbfgs_ || (!settings_.schedule && !settings_.drop_last &&
                               !is_set(settings_.clip_norm) && !is_set(settings_.clip_value)),
                   "LBFGS needs the exact gradient of all the data, and finds its own step; leave ",
                   "out schedule, drop_last and clipping");
    for (size_t index = 0; index < optimizer_->group_count(); ++index) {
      FTORCH_REQUIRE(!optimizer_->group(index).maximize,
                     "fit minimizes the loss, but the optimizer has maximize set");
    }
    const auto is_the_models = [&](const optim::Optimizer::Entry& entry) {
      return std::ranges::any_of(*parts_.model, [&](const NamedCell& own) {
        return own.cell->variable().is_same(entry.parameter->variable());
      });
    };
    FTORCH_REQUIRE(std::ranges::any_of(optimizer_->entries(), is_the_models),
                   "the optimizer holds none of the model's parameters");
    if (validation_) const ModeScope can_evaluate(*model_, false);
    if (!team_.leads()) return;
    require_writable(files_.checkpoint);
    require_writable(files_.log);
    FTORCH_REQUIRE(files_.log.empty() || files_.checkpoint.empty() ||
                       fs::weakly_canonical(fs::absolute(files_.log)) !=
                           fs::weakly_canonical(fs::absolute(files_.checkpoint)),
                   "the log and the checkpoint are the same file");
  }

  Identity identify() const {
    Settings settings = settings_;
    Identity identity{{"number of samples", samples_},
                      {"number of validation samples", validation_ ? validation_samples_ : -1},
                      {"restore_best", settings.restore_best},
                      {"data checksum",
                       team_.sum(training_.checksum(
                           validation_ ? validation_->checksum(team_.rank()) : team_.rank()))[0]}};
    for (const optim::Option& option : settings.lasting()) identity[option.name()] = option.get();
    const bool follows_budget =
        settings.schedule && !is_choice(settings.schedule, Settings::kPlateau);
    if (follows_budget) identity["number of epochs"] = settings.epochs;
    if (is_choice(settings.schedule, Settings::kOneCycle)) {
      identity["number of batches in an epoch"] = static_cast<double>(batches_in_epoch());
    }
    for (size_t index = 0; index < optimizer_->group_count(); ++index) {
      for (const optim::Option& option : optimizer_->group(index).options()) {
        identity[c10::str(option.name(), " in the ", ordinal(index), " group")] = option.get();
      }
    }
    return identity;
  }

  History run() {
    const c10::AutoGradMode with_gradients(true);
    const bool has_checkpoint = !files_.checkpoint.empty();
    const Identity identity = has_checkpoint ? identify() : Identity();
    const BudgetSchedule schedule(*optimizer_, settings_, batches_in_epoch());
    parts_.scheduler = schedule.scheduler();
    const bool draws_seed = settings_.shuffle && !is_set(settings_.seed);
    state_.shuffler = at::detail::createCPUGenerator(
        static_cast<uint64_t>(team_.rank()) +
        (draws_seed ? random_seed()
                    : static_cast<int64_t>(settings_.shuffle ? settings_.seed : 0)));
    if (lbfgs_) lbfgs_->restart();
    average_buffers();
    if (has_checkpoint && settings_.resume != 0 &&
        team_.sum(team_.leads() && fs::exists(files_.checkpoint))[0] > 0) {
      Identity needed = identity;
      if (settings_.resume == 1) needed.erase("data checksum");
      state_.load(parts_, needed, team_.size(), files_.checkpoint);
    }

    History& history = state_.history;
    Report report(settings_, problem_.callbacks, files_.log, history, team_);
    const double earlier_seconds = history.seconds.empty() ? 0 : history.seconds.back();
    double saved_at = 0;
    history.stop_reason = reason_to_stop(/*seconds=*/-1, /*is_asked=*/false);
    while (history.stop_reason.empty()) {
      run_epoch(schedule, report);
      // One clock, so that all ranks stop and save together.
      const double seconds = team_.sum(team_.leads() ? report.seconds() : 0)[0];
      history.seconds.push_back(earlier_seconds + seconds);
      report.after_epoch();
      history.stop_reason = reason_to_stop(seconds, team_.sum(report.is_asked_to_stop())[0] > 0);
      const bool is_due = is_set(settings_.checkpoint_every)
                              ? std::fmod(history.epochs(), settings_.checkpoint_every) == 0
                              : seconds - saved_at >= kSecondsBetweenCheckpoints;
      if (has_checkpoint && (is_due || !history.stop_reason.empty())) {
        state_.save(parts_, identity, files_.checkpoint);
        saved_at = team_.sum(team_.leads() ? report.seconds() : 0)[0];
      }
    }
    restore_best();
    optimizer_->zero_grad();
    report.at_end();
    team_.agree();
    return std::move(history);
  }

  // Empty to go on.
  std::string reason_to_stop(double seconds, bool is_asked) const {
    const History& history = state_.history;
    const auto epochs = static_cast<double>(history.epochs());
    if (lbfgs_ && lbfgs_->progress().finished) return lbfgs_->progress().finish_reason;
    if (epochs - 1 - static_cast<double>(history.best_epoch) >= settings_.patience)
      return "patience";
    if (epochs >= settings_.epochs) return "epochs";
    if (seconds >= settings_.time_limit) return "time_limit";
    return is_asked ? "interrupted" : "";
  }

  void run_epoch(const BudgetSchedule& schedule, Report& report) {
    History& history = state_.history;
    const double rate = optimizer_->group(0).learning_rate;
    const bool shuffles = settings_.shuffle && !lbfgs_;
    const at::Tensor order = shuffles ? at::randperm(training_.size(), state_.shuffler, at::kLong)
                                      : at::arange(training_.size());
    if (lbfgs_) optimizer_->zero_grad();
    const double loss = mean_loss(training_, order, largest_, used_,
                                  lbfgs_ ? Work::kAccumulate : Work::kStep, [&](double fraction) {
                                    schedule.after_batch();
                                    report.during_epoch(fraction);
                                  });
    average_buffers();
    double monitored = loss;
    if (validation_) {
      monitored =
          mean_loss(*validation_, at::arange(validation_->size()), validation_->size(),
                    validation_->size(), Work::kEvaluate, [&](double) { report.during_epoch(1); });
      history.validation_loss.push_back(monitored);
    }
    const bool is_best = monitored < history.best_loss - settings_.min_delta;
    if (is_best) {
      history.best_loss = monitored;
      history.best_epoch = history.epochs();
    }
    // L-BFGS ends on a trial point unless it has finished.
    for (; losses_seen_ < history.loss.size(); ++losses_seen_) {  // several, after a resume
      lowest_loss_ = std::fmin(lowest_loss_, history.loss[losses_seen_]);
    }
    const bool is_best_trial = lbfgs_ && loss < lowest_loss_ && std::isfinite(loss);
    if (settings_.restore_best ? is_best : is_best_trial) remember_best();
    history.loss.push_back(loss);
    history.learning_rate.push_back(rate);
    if (lbfgs_) optimizer_->step(loss);
    schedule.after_epoch(monitored);
  }

  // The batches are those of the first `used` samples of a shard of `largest`. A smaller shard has
  // as many, each smaller in proportion, so that every step draws on all ranks alike.
  double mean_loss(const Dataset& data, const at::Tensor& order, int64_t largest, int64_t used,
                   Work work, c10::function_ref<void(double fraction)> after_batch) {
    const ModeScope mode(*model_, work != Work::kEvaluate);
    const std::span all(order.const_data_ptr<int64_t>(), order.numel());
    const auto own = [&](int64_t position) {
      return static_cast<size_t>(__int128_t{position} * all.size() / largest);
    };
    const double whole = work == Work::kAccumulate ? data.mass(all) : 1;
    const bool always_steps = work == Work::kStep && team_.is_distributed();
    double total = 0, total_mass = 0;
    for (int64_t done = 0; done < used;) {
      const int64_t end = done + std::min(batch_size_, used - done);
      auto batch = all.subspan(own(done), own(end) - own(done));
      const double mass = data.mass(batch);
      if (mass == 0) batch = {};
      const int64_t skipped = optimizer_->skipped_steps();
      if (always_steps) team_.weigh(mass);
      if (mass > 0 || always_steps) {
        const double loss = run_batch(data, batch, work, mass / whole, done / batch_size_);
        if (optimizer_->skipped_steps() == skipped) {
          total += loss * mass;
          total_mass += mass;
        }
      }
      done = end;
      after_batch(static_cast<double>(done) / static_cast<double>(used));
    }
    if (work != Work::kEvaluate && !runners_.empty()) {
      state_.history.path = runners_.begin()->second.path();
    }
    const auto [sum, mass] = team_.sum(total, total_mass);
    return sum / mass;
  }

  double run_batch(const Dataset& data, std::span<const int64_t> batch, Work work, double share,
                   size_t position) try {
    if (batch.empty()) {
      BatchRunner::step_without_samples(problem_);
      return 0;
    }
    const int64_t size = std::ssize(batch);
    return runners_.try_emplace({work, -size}, problem_, data, size, work)
        .first->second.run(batch, share);
  } catch (const std::exception& exception) {
    const Error error = explain(exception);
    fail(error.status(), "in the ", ordinal(position), work == Work::kEvaluate ? " validation" : "",
         " batch of the ", ordinal(state_.history.epochs()), " epoch: ", error.what());
  }

  void remember_best() {
    state_.best_state.clear();
    for (const NamedCell& own : *parts_.model) {
      state_.best_state.push_back(value_of(*own.cell).clone());
    }
  }

  void restore_best() {
    Changes changes;
    for (size_t i = 0; i < state_.best_state.size(); ++i) {
      changes.set_value(*(*parts_.model)[i].cell, state_.best_state[i]);
    }
    changes.commit();
  }

  const Problem& problem_;
  const Settings& settings_;
  const Dataset& training_;
  const Dataset* validation_;
  const Files& files_;
  std::shared_ptr<Model> model_;
  std::shared_ptr<optim::Optimizer> optimizer_;
  optim::LbfgsOptimizer* lbfgs_;  // for which an epoch is one evaluation of all the data
  int64_t batch_size_;
  Team team_;
  int64_t largest_, used_;               // the largest shard, and what an epoch takes of it
  double samples_, validation_samples_;  // on all ranks
  Checkpoint parts_;
  RunState state_;
  std::map<std::pair<Work, int64_t>, BatchRunner> runners_;  // full training batches come first
  size_t losses_seen_ = 0;
  double lowest_loss_ = INFINITY;
};

}  // namespace

History fit(const Problem& problem, const Dataset& training, const Dataset* validation,
            const Files& files) {
  return Fit(problem, training, validation, files).run_or_undo();
}

}  // namespace ftorch::train
