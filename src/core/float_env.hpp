// Scoped changes to the floating-point environment.
#pragma once

#include <cfenv>

namespace ftorch {

// Masks traps, in this thread and in its OpenMP workers, and later restores traps and flags.
// libtorch computes with infinities and NaNs on purpose, for example in unused vector lanes.
class TrapsOff {
 public:
  TrapsOff() noexcept;
  ~TrapsOff();
  TrapsOff(const TrapsOff&) = delete;
  TrapsOff& operator=(const TrapsOff&) = delete;

 private:
  bool had_traps_;
  unsigned status_register_;
  std::fenv_t saved_;
};

// Treats subnormal numbers as zero in this thread. Some processors are many times slower on them.
class FlushSubnormals {
 public:
  explicit FlushSubnormals(bool enable) noexcept;
  ~FlushSubnormals();
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

 private:
  unsigned status_register_;
};

}  // namespace ftorch
