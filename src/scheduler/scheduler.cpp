#include "scheduler/scheduler.hpp"

#include <algorithm>

namespace ftorch::scheduler {
namespace {

class Lambda final : public Schedule {
 public:
  explicit Lambda(std::function<double(int64_t)> factor) : factor_(std::move(factor)) {}
  Setting at(const Moment& now) const override { return {now.initial_rate * factor_(now.epoch)}; }

 private:
  std::function<double(int64_t)> factor_;
};

struct Sequential final : Schedule {
  std::vector<int64_t> starts{0};
  std::vector<std::shared_ptr<const Schedule>> parts;

  Setting at(const Moment& now) const override {
    const size_t part = std::ranges::upper_bound(starts, now.epoch) - starts.begin() - 1;
    const int64_t epoch = now.epoch - starts[part];
    return parts[part]->at(
        {epoch, now.group, epoch == 0 ? now.initial_rate : now.rate, now.initial_rate});
  }
};

double initial_rate(const optim::Hyperparameters& group) {
  return std::isnan(group.initial_learning_rate) ? group.learning_rate
                                                 : group.initial_learning_rate;
}

}  // namespace

Scheduler::Scheduler(optim::Optimizer& optimizer, int32_t code,
                     std::span<const ftorch_option> options)
    : Object(kType), optimizer_(share(optimizer)) {
  const NamedSchedule named = make_schedule(code);
  Schedule& schedule = *named.schedule;
  optim::set_options(schedule.options(), options);
  schedule.complete(optimizer.group_count());
  for (const optim::Option& option : schedule.options()) {
    FTORCH_REQUIRE(option.is_set(), named.name, " needs the option ", option.name());
  }
  FTORCH_REQUIRE(!schedule.cycles_momentum() || optimizer.group(0).cycled_momentum(),
                 "the optimizer has no momentum or beta_1 to cycle; switch cycle_momentum off");
  begin(named);
}

Scheduler::Scheduler(optim::Optimizer& optimizer, std::function<double(int64_t)> factor)
    : Object(kType), optimizer_(share(optimizer)) {
  begin({"LambdaLR", std::make_shared<Lambda>(std::move(factor))});
}

Scheduler::Scheduler(optim::Optimizer& optimizer, std::span<const Scheduler* const> parts,
                     std::span<const int32_t> milestones)
    : Object(kType), optimizer_(share(optimizer)) {
  FTORCH_REQUIRE(parts.size() == milestones.size() + 1, "there must be one more scheduler than ",
                 "milestones, not ", counted(parts.size(), "scheduler"), " and ",
                 counted(milestones.size(), "milestone"));
  const auto sequence = std::make_shared<Sequential>();
  for (const int32_t milestone : milestones) {
    FTORCH_REQUIRE(milestone >= sequence->starts.back(), "the milestones must rise from 0, but ",
                   milestone, " follows ", sequence->starts.back());
    sequence->starts.push_back(milestone);
  }
  for (const Scheduler* part : parts) {
    const std::string role = "the " + ordinal(sequence->parts.size()) + " scheduler";
    FTORCH_REQUIRE(part->optimizer_ == optimizer_, role, " belongs to another optimizer");
    FTORCH_REQUIRE(!part->needs_metric(), role, " needs a metric, so it cannot be in a sequence");
    sequence->parts.push_back(part->named_.schedule);
  }
  begin({"SequentialLR", sequence});
}

void Scheduler::begin(NamedSchedule named) {
  named_ = std::move(named);
  move_to(0);
}

void Scheduler::step(std::optional<double> metric) {
  if (needs_metric()) {
    FTORCH_REQUIRE(metric, named_.name, " needs the metric at every step");
    named_.schedule->observe(*metric);
  }
  move_to(epoch_ + 1);
}

void Scheduler::move_to(int64_t epoch) {
  c10::SmallVector<Setting, 4> settings;
  for (size_t index = 0; index < optimizer_->group_count(); ++index) {
    const optim::Hyperparameters& group = optimizer_->group(index);
    settings.push_back(
        named_.schedule->at({epoch, index, group.learning_rate, initial_rate(group)}));
    optim::kNonNegative.require("the scheduled rate", settings.back().rate);
  }
  for (size_t index = 0; index < settings.size(); ++index) {
    optim::Hyperparameters& group = optimizer_->group(index);
    group.initial_learning_rate = initial_rate(group);
    group.learning_rate = settings[index].rate;
    if (settings[index].momentum) *group.cycled_momentum() = *settings[index].momentum;
  }
  epoch_ = epoch;
}

void Scheduler::save(Archive& archive) const {
  archive.put_text("scheduler.schedule", named_.name);
  archive.put_integer("scheduler.last_epoch", epoch_);
  for (const optim::Option& item : named_.schedule->state()) {
    archive.put_real(c10::str("scheduler.", item.name()), item.get());
  }
}

void Scheduler::prepare_load(const Archive& archive, Changes& changes) {
  FTORCH_REQUIRE_SAVED(archive.contains("scheduler.schedule"), "holds no scheduler");
  const std::string name = archive.text("scheduler.schedule");
  FTORCH_REQUIRE_SAVED(name == named_.name, "is of ", name, ", but the scheduler is ", named_.name);
  for (const optim::Option& item : named_.schedule->state()) {
    const double value = archive.real(c10::str("scheduler.", item.name()));
    item.check(value);
    changes.add([item, value] { item.set(value); });
  }
  changes.add([this, epoch = archive.count("scheduler.last_epoch")] { epoch_ = epoch; });
}

}  // namespace ftorch::scheduler
