#include "step/graph.hpp"

#include <algorithm>

#include "graph/plan_cache.hpp"

namespace ftorch::step {
namespace {

constexpr size_t kMostVariants = 8;
constexpr int64_t kFirstInterval = 4, kLongestInterval = 1 << 14;
// Recording is several times slower than running eagerly. When conditions keep changing, a graph
// may record this many passes at once, and after that one pass in so many.
constexpr int64_t kRecordingsAtOnce = 24, kPassesForARecording = 256;

// Keeps the thread's recorder alive even if another thread deletes its graph.
thread_local std::shared_ptr<ScriptWriter> in_this_thread;

}  // namespace

bool Graph::begin() {
  FTORCH_REQUIRE(!is_open_, "the graph's last pass is still open; call end after every begin");
  thread_ = std::this_thread::get_id();
  replay_failed_ = true;
  const bool replayed = open();
  replay_failed_ = false;
  is_open_ = true;
  return replayed;
}

bool Graph::open() {
  if (*history_is_used_ && !has_given_up_) {
    give_up("backward outside the body goes through its results");
  }
  if (has_given_up_) return false;
  if (!graph::plans_enabled) return eagerly("plans are switched off");
  if (graph::has_pytorch_modes()) return eagerly("a PyTorch mode such as autocast is on");
  ++passes_;

  const auto found = std::ranges::find_if(
      variants_, [](const Variant& variant) { return variant.script.conditions.hold(); });
  repeats_variant_ = found != variants_.end();
  if (repeats_variant_) {
    variants_.splice(variants_.begin(), variants_, found);
    if (found->replays < found->interval) {
      if (!found->replayer) found->replayer = std::make_unique<Replayer>(found->script);
      ++found->replays;
      if (path_ != found->replayer->path()) path_ = found->replayer->path();
      found->replayer->run();
      return true;
    }
    found->replayer.reset();  // its memory would add to the body's
  }
  if (!repeats_variant_ || found->interval == 0) {
    const bool lost_one = variants_.remove_if(
        [](const Variant& variant) { return variant.script.conditions.are_void(); });
    if (lost_one) last_upset_ = "a tensor or other object was rebound or deleted";
    if (!lost_one && !repeats_variant_ && !variants_.empty())
      last_upset_ = "a shape or setting changed";
    const int64_t paid_at = std::max(recordings_paid_at_, passes_) + kPassesForARecording;
    if (paid_at > passes_ + kRecordingsAtOnce * kPassesForARecording) return eagerly(last_upset_);
    recordings_paid_at_ = paid_at;
    eagerly(*last_upset_ ? std::string("recording, since ") + last_upset_ : "recording");
  }
  start_recording();
  return false;
}

void Graph::start_recording() {
  try {
    writer_ = std::make_shared<ScriptWriter>(repeats_variant_
                                                 ? variants_.front().script.conditions.cells()
                                                 : std::vector<const Cell*>());
    in_this_thread = writer_;
    CallRecorder::current = writer_.get();
  } catch (const graph::Unplannable& reason) {
    give_up(reason.what());
  }
}

void Graph::stop_recording() noexcept {
  if (!writer_ || in_this_thread != writer_) return;
  CallRecorder::current = nullptr;
  in_this_thread.reset();
}

void Graph::end(bool body_finished) {
  // A failed begin opens no pass, but a program may well go on to its end.
  if (std::exchange(replay_failed_, false)) return;
  FTORCH_REQUIRE(is_open_, "the graph has no open pass; call begin first");
  FTORCH_REQUIRE(thread_ == std::this_thread::get_id(),
                 "the pass must end in the thread that began it");
  is_open_ = false;
  const std::shared_ptr<ScriptWriter> writer = std::move(writer_);
  if (writer && body_finished) learn(*writer);
}

void Graph::learn(ScriptWriter& writer) {
  std::optional<Script> script = writer.finish(history_is_used_);
  if (writer.a_call_failed()) return (void)eagerly(writer.refusal());
  if (!repeats_variant_) {
    if (!script) return give_up(writer.refusal());
    variants_.push_front({std::move(*script)});
    if (variants_.size() > kMostVariants) variants_.pop_back();
    return;
  }
  Variant& variant = variants_.front();
  const std::string change = script ? difference(variant.script, *script) : writer.refusal();
  if (change.empty()) {
    variant = {std::move(*script), 0,
               std::clamp(2 * variant.interval, kFirstInterval, kLongestInterval)};
    return;
  }
  const int64_t replays = variant.replays;
  give_up(script ? "the body changes from pass to pass: " + change : change);
  FTORCH_REQUIRE(replays == 0, "the body has changed since it was recorded: ", change, ". Up to ",
                 counted(replays, "earlier replay"), " did what it did before. Keep ",
                 "changing values in tensors, and branches outside the graph");
}

bool Graph::eagerly(std::string_view reason) {
  path_.assign("eager (").append(reason).append(")");
  return false;
}

void Graph::give_up(const std::string& reason) {
  eagerly(reason);
  has_given_up_ = true;
  variants_.clear();
}

}  // namespace ftorch::step
