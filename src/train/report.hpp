// What a fit tells its user: the history, progress on standard output, and the CSV log.
#pragma once

#include <chrono>
#include <cmath>
#include <string>
#include <vector>

#include "ftorch/train.h"
#include "train/settings.hpp"

namespace ftorch::train {

struct History {
  int64_t epochs() const { return std::ssize(loss); }

  std::vector<double> loss, validation_loss, learning_rate, seconds;
  int64_t best_epoch = -1;
  double best_loss = INFINITY;
  std::string stop_reason, path;
};

class Report {
 public:
  // `log` is a path, or empty. Only the rank that `leads` writes anything.
  Report(const Settings& settings, const ftorch_fit_callbacks& callbacks, std::string log,
         const History& history, bool leads);
  ~Report();

  double seconds() const;
  // `fraction` of the present epoch is done.
  void during_epoch(double fraction);
  void after_epoch();
  void at_end();
  bool is_asked_to_stop() const { return is_asked_to_stop_; }

 private:
  void print(const std::string& text);
  void draw_bar(double epochs_done);
  std::string losses() const;
  void write_log();

  ftorch_fit_callbacks callbacks_;
  std::string log_;
  const History& history_;
  int64_t epochs_, logged_ = 0;
  Settings::Progress style_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double last_call_ = 0;
  bool bar_is_open_ = false, is_asked_to_stop_ = false;
};

}  // namespace ftorch::train
