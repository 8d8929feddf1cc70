// What all optimizers share: parameters in groups, hyperparameters, bounds and checkpoints.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "archive/archive.hpp"
#include "optim/bounds.hpp"
#include "optim/hyperparameters.hpp"
#include "tree/changes.hpp"
#include "tree/tree.hpp"

namespace ftorch::optim {

class Replicas;

class Optimizer : public Object {
 public:
  static constexpr ObjectType kType{"an optimizer"};

  struct Entry {
    Parameter parameter;
    std::string name;
    size_t group;
    Bounds bounds;
  };

  // `code` is a row of the header's table of optimizers.
  static std::shared_ptr<Optimizer> create(int32_t code, const NamedCells& parameters,
                                           std::span<const ftorch_option> options);
  // Options that are left out are those given to create().
  virtual void add_group(const NamedCells& parameters, std::span<const ftorch_option> options);

  // Group by group.
  const std::vector<Entry>& entries() const { return entries_; }
  size_t group_count() const { return groups_.size(); }
  Hyperparameters& group(size_t index) const { return *groups_[index]; }
  // With no group, these set all and read what all agree on.
  void set_option(const ftorch_option& option, std::optional<size_t> group);
  double option(std::string_view name, std::optional<size_t> group) const;

  virtual void set_bounds(const Cell& parameter, const at::Tensor& lower, const at::Tensor& upper);

  // Whether a step needs the loss. Others ignore it.
  virtual bool needs_loss() const { return false; }
  void step(std::optional<double> loss = {});
  void zero_grad();
  int64_t skipped_steps() const { return skipped_steps_; }

  // Null unless it is distributed.
  Replicas* replicas() const { return replicas_.get(); }
  // One that was set before that.
  std::optional<double> early_sample_count;

  // The items of state that a parameter has so far.
  virtual std::vector<std::string> state_names(const Cell& parameter) const = 0;
  virtual at::Tensor state(const Cell& parameter, std::string_view name) const = 0;
  virtual void set_state(const Cell& parameter, std::string_view name, const at::Tensor& value) = 0;

  // Everything but the parameters' values.
  void save(Archive& archive) const;
  void prepare_load(const Archive& archive, Changes& changes);

 protected:
  Optimizer(const char* name, std::unique_ptr<Hyperparameters> defaults)
      : Object(kType), name_(name), defaults_(std::move(defaults)) {}

  size_t position_of(const Cell& parameter) const;
  // "the 2nd parameter ('bias')".
  std::string describe_parameter(size_t position) const;

  // Fails for what could be wrong on one rank alone.
  virtual void check_step(std::optional<double>) const {}
  virtual void take_step(std::optional<double> loss) = 0;
  // Since a search began.
  virtual int64_t evaluations() const { return 0; }

  virtual void save_state(Archive& archive) const = 0;
  virtual void prepare_load_state(const Archive& archive,
                                  std::span<const std::unique_ptr<Hyperparameters>> groups,
                                  Changes& changes) = 0;

  std::vector<Entry> entries_;
  int64_t skipped_steps_ = 0;

 private:
  friend class Replicas;
  using Groups = std::vector<std::unique_ptr<Hyperparameters>>;

  Groups load_groups(const Archive& archive) const;
  void prepare_load_entry(const Archive& archive, size_t position, Changes& changes);

  const char* name_;
  std::unique_ptr<Hyperparameters> defaults_;
  Groups groups_;
  std::unordered_map<const c10::TensorImpl*, size_t> positions_;
  std::shared_ptr<Replicas> replicas_;
};

}  // namespace ftorch::optim
