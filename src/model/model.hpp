// A network with parameters, whatever kind of file it came from.
#pragma once

#include <atomic>
#include <map>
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
  using NamedState = std::vector<std::pair<std::string, at::Tensor>>;
  // What is absent stays. Only real tensors change their kind.
  struct Conversion {
    std::optional<at::ScalarType> kind;
    std::optional<at::Device> device;
  };

  // In PyTorch's order. Tied weights appear once.
  const std::vector<NamedParameter>& parameters() const { return parameters_; }
  // Parameters and buffers, named as in a state_dict. Tied weights appear under each name.
  virtual NamedState named_state() const = 0;
  std::vector<std::string> buffer_names() const;
  // One of those. Storing into it sets the model's.
  Cell& tensor(const std::string& name);
  at::Device device() const { return device_; }
  // That of the first real parameter or buffer.
  std::optional<at::ScalarType> kind() const;
  // On the model's device, and if real in its kind.
  at::Tensor adapt(const at::Tensor& data) const;
  std::string summary() const;

  // Stores the results into `targets`, all or none. With no `method`, that is forward.
  void forward(std::span<const Cell* const> inputs, std::span<Target> targets, bool requires_grad,
               const char* method = nullptr);
  // Returns the results, however many, as new cells.
  std::vector<std::shared_ptr<Cell>> call(std::span<const Cell* const> inputs, bool requires_grad,
                                          const char* method = nullptr);
  // How the last forward ran: "plan", or "eager (reason)".
  std::string path() const { return plans_.path(); }

  bool is_training() const { return is_training_; }
  void set_training(bool is_training);
  // The one mode that the model has, if it cannot switch.
  virtual std::optional<bool> fixed_mode() const { return {}; }
  // Parameters stay the same objects, and lose their gradients.
  void convert(const Conversion& conversion);
  virtual void serialize(WriteBytes write) const = 0;

 protected:
  Model() : Object(kType) {}
  // Does nothing for a tensor that is a parameter already.
  void add_parameter(std::string name, const at::Tensor& value);
  using Positions = std::unordered_map<const c10::TensorImpl*, size_t>;
  const Positions& parameter_positions() const { return positions_; }
  // To be called when the model has become another function.
  void forget_plans();

  virtual Tensors run_eagerly(Tensors inputs) = 0;
  virtual Tensors run_method(const std::string& name, Tensors inputs);
  // Forward in the present mode, taking the inputs and then the parameters. Throws
  // graph::Unplannable if the model does anything that a recorder cannot see.
  virtual graph::Recordable recordable(size_t input_count) const = 0;
  // Its tensors other than parameters. Running may change them, as with batch-norm statistics.
  virtual Tensors buffers() const = 0;
  // Fails if the model cannot take the mode.
  virtual void change_mode(bool /*is_training*/) {}
  virtual void after_conversion(const Conversion&) {}
  // The first lines of the summary.
  virtual std::string describe_kind() const = 0;

  bool is_training_ = false;

 private:
  Tensors run(Tensors inputs, Loans& loans, const char* method);
  Tensors run_in_recording(Recording& recording, Tensors inputs, Loans& loans);
  // Runs the model and hands its results to `accept`. If either fails, the buffers are put back.
  void run_or_undo(std::span<const Cell* const> inputs, const char* method, size_t signature,
                   c10::function_ref<void(Tensors&)> accept);

  std::vector<NamedParameter> parameters_;
  Positions positions_;
  std::map<std::string, Parameter> named_buffers_;  // those that have been asked for
  at::Device device_ = at::kCPU;
  graph::PlanCache plans_;
  int64_t revision_ = 0;
  std::atomic<size_t> last_good_signature_ = 0;
};

}  // namespace ftorch
