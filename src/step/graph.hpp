// A torch_graph: decides, pass by pass, whether to replay, record or run eagerly.
#pragma once

#include <list>
#include <thread>

#include "step/replayer.hpp"
#include "step/script_writer.hpp"

namespace ftorch::step {

class Graph final : public Object {
 public:
  static constexpr ObjectType kType{"a graph"};
  static constexpr const char* kNotRunYet = "eager (it has not run yet)";

  Graph() : Object(kType) {}
  ~Graph() override { stop_recording(); }

  // True if a replay has done the body's work.
  bool begin();
  // Comes before the ABI call that ends a pass, which is no part of the body.
  void stop_recording() noexcept;
  void end(bool body_finished);
  const std::string& path() const { return path_; }

 private:
  // A body under one set of conditions, such as a batch size or a model's mode.
  struct Variant {
    Script script;
    int64_t replays = 0;   // since the script was recorded
    int64_t interval = 0;  // the replays before the next recording: none until two agree
    std::unique_ptr<Replayer> replayer{};
  };

  bool open();
  void start_recording();
  void learn(ScriptWriter& writer);
  bool eagerly(std::string_view reason);
  void give_up(const std::string& reason);

  std::list<Variant> variants_;   // the last used comes first
  bool repeats_variant_ = false;  // the pass in hand began where the first one's conditions held
  std::shared_ptr<ScriptWriter> writer_;
  std::thread::id thread_;
  bool is_open_ = false;
  bool replay_failed_ = false;
  bool has_given_up_ = false;
  int64_t passes_ = 0, recordings_paid_at_ = 0;
  HistoryFlag history_is_used_ = std::make_shared<std::atomic<bool>>();
  const char* last_upset_ = "";
  std::string path_ = kNotRunYet;
};

}  // namespace ftorch::step
