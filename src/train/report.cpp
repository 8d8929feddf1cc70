#include "train/report.hpp"

#include <unistd.h>

#include <charconv>
#include <cstring>
#include <fstream>

#include "core/files.hpp"

namespace ftorch::train {
namespace {

constexpr double kSecondsBetweenCalls = 0.1;
constexpr int kBarWidth = 16;

// In any locale. With no precision, it reads back exactly.
template <class... Precision>
std::string spell(double value, Precision... precision) {
  char text[32];
  return {text,
          std::to_chars(text, std::end(text), value, std::chars_format::general, precision...).ptr};
}

}  // namespace

Report::Report(const Settings& settings, const ftorch_fit_callbacks& callbacks, std::string log,
               const History& history, bool leads)
    : callbacks_(callbacks),
      log_(leads ? std::move(log) : ""),
      history_(history),
      epochs_(static_cast<int64_t>(settings.epochs)),
      style_(leads ? static_cast<Settings::Progress>(settings.progress) : Settings::kSilent) {
  if (style_ == Settings::kAuto) style_ = isatty(STDOUT_FILENO) ? Settings::kBar : Settings::kLines;
}

Report::~Report() {
  if (bar_is_open_) print("\n");
}

double Report::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

void Report::print(const std::string& text) {
  last_call_ = seconds();
  if (callbacks_.print && callbacks_.print(callbacks_.context, text.c_str()) != 0) {
    is_asked_to_stop_ = true;
  }
}

std::string Report::losses() const {
  if (history_.loss.empty()) return "";
  const auto& validation = history_.validation_loss;
  return "  loss " + spell(history_.loss.back(), 5) +
         (validation.empty() ? "" : "  validation " + spell(validation.back(), 5));
}

void Report::draw_bar(double epochs_done) {
  std::string bar(static_cast<size_t>(kBarWidth * epochs_done / static_cast<double>(epochs_)), '#');
  bar.resize(kBarWidth, '.');
  bar_is_open_ = true;
  print(c10::str("\r[", bar, "] ", history_.epochs(), "/", epochs_, losses(), "\x1b[K"));
}

// Python notices Ctrl-C only when it is called, so this calls even with nothing to print.
void Report::during_epoch(double fraction) {
  if (seconds() - last_call_ < kSecondsBetweenCalls) return;
  style_ == Settings::kBar ? draw_bar(static_cast<double>(history_.epochs()) + fraction)
                           : print("");
}

void Report::after_epoch() {
  write_log();
  if (style_ != Settings::kLines) return;
  print(c10::str("epoch ", history_.epochs(), "/", epochs_, losses(), "  learning rate ",
                 spell(history_.learning_rate.back(), 3), "\n"));
}

void Report::at_end() {
  write_log();
  if (style_ == Settings::kSilent) return;
  if (style_ == Settings::kBar) draw_bar(static_cast<double>(history_.epochs()));
  std::string text = c10::str(std::exchange(bar_is_open_, false) ? "\n" : "", "stopped (",
                              history_.stop_reason, ")");
  if (history_.best_epoch >= 0) {
    text += c10::str("; best loss ", spell(history_.best_loss, 5), " in epoch ",
                     history_.best_epoch + 1);
  }
  print(text + "\n");
}

// The first write replaces the file, so that a resumed fit drops the epochs that were lost.
void Report::write_log() {
  if (log_.empty() || logged_ == history_.epochs()) return;
  const bool is_first = logged_ == 0;
  std::string rows = is_first ? "epoch,loss,validation_loss,learning_rate,seconds\n" : "";
  for (; logged_ < history_.epochs(); ++logged_) {
    const auto& validation = history_.validation_loss;
    rows += std::to_string(logged_ + 1) + "," + spell(history_.loss[logged_]) + "," +
            (validation.empty() ? "" : spell(validation[logged_])) + "," +
            spell(history_.learning_rate[logged_]) + "," + spell(history_.seconds[logged_], 6) +
            "\n";
  }
  if (is_first) {
    return replace_file(log_, [&](WriteBytes write) { write(rows.data(), rows.size()); });
  }
  if (!(std::ofstream(log_, std::ios::app) << rows << std::flush)) {
    fail(FTORCH_FILE_ERROR, "cannot write '", log_, "': ", std::strerror(errno));
  }
}

}  // namespace ftorch::train
