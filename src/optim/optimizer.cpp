#include "optim/optimizer.hpp"

#include "distributed/archives.hpp"
#include "optim/parameter_checks.hpp"
#include "optim/replicas.hpp"

namespace ftorch::optim {
namespace {

constexpr const char* kInitialRate = "initial_learning_rate";

std::unique_ptr<Hyperparameters> with_options(const Hyperparameters& original,
                                              std::span<const ftorch_option> options) {
  auto changed = original.clone();
  set_options(changed->options(), options);
  changed->check();
  return changed;
}

Options saved_options(Hyperparameters& group) {
  return group.options() + Options{{kInitialRate, group.initial_learning_rate, kNonNegative}};
}

}  // namespace

void Optimizer::add_group(const NamedCells& parameters, std::span<const ftorch_option> options) {
  std::unique_ptr<Hyperparameters> added;
  const auto prepare = [&] {
    added = with_options(*defaults_, options);
    FTORCH_REQUIRE(!parameters.empty(), "there are no parameters to optimize");
    std::vector<Cell*> cells;
    for (const Entry& entry : entries_) cells.push_back(&*entry.parameter);
    for (const NamedCell& parameter : parameters) cells.push_back(parameter.cell.get());
    check_parameters(cells);
    for (const auto& [name, cell] : parameters) {
      if (cell->variable().requires_grad()) added->check_parameter(cell->variable());
    }
  };
  replicas_ ? replicas_->admit("torch_optim_add_param_group", parameters, prepare) : prepare();
  if (groups_.empty()) defaults_ = added->clone();
  for (const auto& [name, cell] : parameters) {
    positions_.emplace(cell->variable().unsafeGetTensorImpl(), entries_.size());
    entries_.push_back({Parameter(cell), name, groups_.size(), {}});
  }
  groups_.push_back(std::move(added));
}

void Optimizer::set_option(const ftorch_option& option, std::optional<size_t> group) {
  Groups changed;
  const auto prepare = [&] {
    for (size_t index = 0; index < groups_.size(); ++index) {
      const bool is_chosen = group.value_or(index) == index;
      changed.push_back(is_chosen ? with_options(*groups_[index], {&option, 1})
                                  : groups_[index]->clone());
    }
  };
  const auto list = [&](distributed::Facts& facts) {
    for (size_t index = 0; index < changed.size(); ++index) {
      list_options(facts, *changed[index], index);
    }
  };
  replicas_ ? replicas_->ranks().meet("torch_optim_set_option", prepare, list) : prepare();
  groups_ = std::move(changed);
}

double Optimizer::option(std::string_view name, std::optional<size_t> group) const {
  const auto in_group = [&](size_t index) {
    return find_option(groups_[index]->options(), name).get();
  };
  const double value = in_group(group.value_or(0));
  for (size_t index = 1; !group && index < groups_.size(); ++index) {
    const double other = in_group(index);
    FTORCH_REQUIRE(other == value || (std::isnan(other) && std::isnan(value)), name, " is ", value,
                   " in the 1st group and ", other, " in the ", ordinal(index),
                   "; say which group is meant");
  }
  return value;
}

void Optimizer::set_bounds(const Cell& parameter, const at::Tensor& lower,
                           const at::Tensor& upper) {
  Bounds bounds;
  const auto prepare = [&] {
    position_of(parameter);
    bounds = Bounds(parameter.variable(), lower, upper);
  };
  const auto list = [&](distributed::Facts& facts) {
    facts.add(position_of(parameter) + 1, "the number of the parameter");
    facts.add(bounds ? distributed::checksum(bounds.lower()) : 0, "the lower bound's checksum");
    facts.add(bounds ? distributed::checksum(bounds.upper()) : 0, "the upper bound's checksum");
  };
  replicas_ ? replicas_->ranks().meet("torch_optim_set_bounds", prepare, list) : prepare();
  Entry& entry = entries_[position_of(parameter)];
  bounds.project(*entry.parameter);
  entry.bounds = std::move(bounds);
}

void Optimizer::step(std::optional<double> loss) {
  if (!needs_loss()) loss.reset();
  const auto check = [&] { check_step(loss); };
  replicas_ ? (void)(loss = replicas_->reduce("torch_optim_step", check, {}, loss)) : check();
  take_step(loss);
}

void Optimizer::zero_grad() {
  if (replicas_) replicas_->forget_gradients();
  for (const Entry& entry : entries_) entry.parameter->clear_gradient();
}

size_t Optimizer::position_of(const Cell& parameter) const {
  const auto found = positions_.find(parameter.variable().unsafeGetTensorImpl());
  FTORCH_REQUIRE(found != positions_.end(), "the tensor is not one of this optimizer's parameters");
  return found->second;
}

std::string Optimizer::describe_parameter(size_t position) const {
  const std::string& name = entries_[position].name;
  const bool is_a_number = name.find_first_not_of("0123456789") == name.npos;
  return "the " + ordinal(position) + " parameter" + (is_a_number ? "" : " ('" + name + "')");
}

void Optimizer::save(Archive& archive) const {
  archive.put_text("optim.algorithm", name_);
  archive.put_integer("optim.skipped_steps", skipped_steps_);
  for (size_t index = 0; index < groups_.size(); ++index) {
    for (const Option& option : saved_options(*groups_[index])) {
      if (std::isnan(option.get())) continue;
      archive.put_real(c10::str("optim.options.", index, ".", option.name()), option.get());
    }
  }
  for (size_t position = 0; position < entries_.size(); ++position) {
    const Entry& entry = entries_[position];
    const at::Tensor& variable = entry.parameter->variable();
    archive.put_integer(c10::str("optim.group.", position), entry.group);
    archive.put_integer(c10::str("optim.trainable.", position), variable.requires_grad());
    if (variable.grad().defined()) {
      archive.put(c10::str("optim.gradient.", position), variable.grad().to(variable.dtype()));
    }
    if (entry.bounds) {
      archive.put(c10::str("optim.lower.", position), entry.bounds.lower());
      archive.put(c10::str("optim.upper.", position), entry.bounds.upper());
    }
  }
  save_state(archive);
}

void Optimizer::prepare_load(const Archive& archive, Changes& changes) {
  FTORCH_REQUIRE_SAVED(archive.contains("optim.algorithm"), "holds no optimizer");
  const std::string algorithm = archive.text("optim.algorithm");
  FTORCH_REQUIRE_SAVED(algorithm == name_, "is of ", algorithm, ", but the optimizer is ", name_);
  const size_t count = archive.names_below("optim.group.").size();
  FTORCH_REQUIRE_SAVED(count == entries_.size(), "has an optimizer of ",
                       counted(count, "parameter"), ", but this one has ", entries_.size());
  for (size_t position = 0; position < count; ++position) {
    prepare_load_entry(archive, position, changes);
  }
  const auto groups = std::make_shared<Groups>(load_groups(archive));
  prepare_load_state(archive, *groups, changes);
  changes.add([this, groups, skipped = archive.count("optim.skipped_steps")] {
    groups_ = std::move(*groups);
    skipped_steps_ = skipped;
  });
}

Optimizer::Groups Optimizer::load_groups(const Archive& archive) const {
  Groups groups;
  for (const auto& group : groups_) {
    const std::string prefix = c10::str("optim.options.", groups.size(), ".");
    const Options options = saved_options(*groups.emplace_back(group->clone()));
    for (const std::string& name : archive.names_below(prefix)) {
      find_option(options, name).set(archive.real(prefix + name));
    }
  }
  return groups;
}

void Optimizer::prepare_load_entry(const Archive& archive, size_t position, Changes& changes) {
  const auto key = [&](const char* item) { return c10::str("optim.", item, ".", position); };
  Entry& entry = entries_[position];
  const at::Tensor& variable = entry.parameter->variable();
  const size_t group = archive.count(key("group"));
  FTORCH_REQUIRE_SAVED(group == entry.group, "has ", describe_parameter(position), " in the ",
                       ordinal(group), " group, but here it is in the ", ordinal(entry.group));
  if (archive.contains(key("trainable")) && variable.is_floating_point()) {
    changes.add([variable, trainable = archive.count(key("trainable")) != 0] {
      variable.set_requires_grad(trainable);
    });
  }
  const bool has_gradient = archive.contains(key("gradient"));
  changes.set_gradient(*entry.parameter,
                       has_gradient ? archive.get_like(key("gradient"), variable) : at::Tensor());
  const Bounds bounds = archive.contains(key("lower"))
                            ? Bounds(variable, archive.get(key("lower")), archive.get(key("upper")))
                            : entry.bounds;
  changes.add([&entry, bounds] { (entry.bounds = bounds).project(*entry.parameter); });
}

}  // namespace ftorch::optim
