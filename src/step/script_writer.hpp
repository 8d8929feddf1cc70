// Writes the script of a body while it runs.
#pragma once

#include <atomic>
#include <list>
#include <optional>

#include "graph/recorder.hpp"
#include "step/script.hpp"
#include "step/watch.hpp"

namespace ftorch::step {

// Set when backward, outside the body, reaches history that a recorded pass left.
using HistoryFlag = std::shared_ptr<std::atomic<bool>>;

class ScriptWriter final : public Recording {
 public:
  // `expected` are cells that the body will probably use, which are watched from the start.
  // Throws graph::Unplannable.
  explicit ScriptWriter(std::span<const Cell* const> expected);

  // Nothing if the body was refused, or if one of its calls failed.
  std::optional<Script> finish(const HistoryFlag& history_is_used);
  const std::string& refusal() const { return recorder_.refusal(); }
  bool a_call_failed() const { return a_call_failed_; }

 private:
  class Pause;
  struct Met {
    std::weak_ptr<Object> alive;
    bool is_new;             // made by the body
    bool has_value = false;  // the trace knows where its value lies
  };
  // A store that has not yet been made an output. Only a cell's last one in a segment counts.
  struct Pending {
    Store store;
    graph::View view;
    at::Tensor elements;  // for reading a bound cell before its array is written
  };

  void record_call(const char* function, c10::function_ref<void()> body) override;
  void record_action(std::function<void()> action, c10::ArrayRef<double> numbers) override;
  void use(Object& object) override;
  void refuse(const std::string& reason) override;
  at::Tensor read(const Cell& cell, c10::function_ref<at::Tensor()> plainly) override;
  void store(Cell& cell, const at::Tensor& prepared, c10::function_ref<void()> plainly) override;
  void add_constructed(Cell& cell) override;
  Tensors call_opaque(const std::shared_ptr<const OpaqueFunction>& function,
                      at::TensorList arguments) override;
  at::Tensor fetch(const void* source, Fetch get) override;
  void hand_over(Tensors results, std::vector<const void*> receivers, Receive receive) override;
  void add_constants(at::TensorList constants) override;
  void require(std::function<bool()> condition) override;

  void attempt(c10::function_ref<void()> step);
  const Met& meet(Object& object, bool is_new = false);
  void add_input(const at::Tensor& value, Input input);
  void add_read(const Cell& cell, const at::Tensor& value);
  void require_shared_storage(const Cell& cell, const at::Tensor& value);
  void add_store(Cell& cell, const at::Tensor& value);
  void act(Action action, Tensors results);
  void end_segment(Action action, at::TensorList results = {});
  void keep_lasting_stores(const HistoryFlag& history_is_used);

  graph::Recorder recorder_{graph::Recorder::Mode::kLive};
  Conditions conditions_;
  std::vector<Segment> segments_{1};
  Watch watch_;
  std::unordered_map<const Object*, Met> met_;
  std::list<Pending> pending_;
  std::unordered_map<const Cell*, std::list<Pending>::iterator> pending_of_;
  std::vector<const Cell*> pending_arrays_;
  std::unordered_map<const Cell*, graph::View> arrays_read_;  // in this segment
  // The ABI call in hand.
  const char* function_ = "";
  std::vector<const void*> objects_;
  bool a_call_failed_ = false;
};

}  // namespace ftorch::step
