// A network with parameters, whatever kind of file it came from.
#pragma once

#include <atomic>
#include <span>
#include <string>
#include <vector>

#include "core/files.hpp"
#include "graph/function.hpp"
#include "graph/plan_cache.hpp"
#include "tensor/cell.hpp"

namespace ftorch {

class Recording;
using Tensors = std::vector<at::Tensor>;

class Model : public Object {
 public:
  static constexpr ObjectType kType{"a model"};

  struct NamedParameter {
    std::string name;
    Parameter cell;
  };

  // In PyTorch's order. Tied weights appear once.
  const std::vector<NamedParameter>& parameters() const { return parameters_; }

  // Stores the results into `targets`, all or none.
  void forward(std::span<const Cell* const> inputs, std::span<Target> targets, bool requires_grad);
  // Returns the results, however many, as new cells.
  std::vector<std::shared_ptr<Cell>> call(std::span<const Cell* const> inputs, bool requires_grad);

  // How the last forward ran: "plan", or "eager (reason)".
  std::string path() const { return plans_.path(); }

  // Parameters and buffers, named as in a state_dict. Tied weights appear under each name.
  virtual std::vector<std::pair<std::string, at::Tensor>> named_state() const = 0;
  virtual bool is_training() const = 0;
  virtual void set_training(bool is_training) = 0;
  virtual void serialize(WriteBytes write) const = 0;

 protected:
  Model() : Object(kType) {}
  void add_parameter(std::string name, const at::Tensor& value);

  virtual Tensors run_eagerly(Tensors inputs) = 0;
  // Forward in the present mode, taking the inputs and then the parameters. Throws
  // graph::Unplannable if the model does anything that a recorder cannot see.
  virtual graph::Recordable recordable(size_t input_count) const = 0;
  // The tensors that running may change, such as batch-norm statistics.
  virtual std::vector<at::Tensor> buffers() const = 0;

 private:
  Tensors run(Tensors inputs, Loans& loans);
  Tensors run_in_recording(Recording& recording, Tensors inputs, Loans& loans);
  // Runs the model and hands its results to `accept`. If either fails, the buffers are put back.
  void run_or_undo(std::span<const Cell* const> inputs, size_t signature,
                   c10::function_ref<void(Tensors&)> accept);

  std::vector<NamedParameter> parameters_;
  graph::PlanCache plans_;
  std::atomic<size_t> last_good_signature_ = 0;
};

}  // namespace ftorch
