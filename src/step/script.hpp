// Everything that one pass through a body did.
#pragma once

#include <span>

#include "graph/trace.hpp"
#include "step/conditions.hpp"
#include "tensor/recording.hpp"

namespace ftorch::step {

// Cells are plain pointers here, since a script is used only while its conditions hold.

// Where the content of one of the trace's inputs comes from.
struct Input {
  enum class From { kValue, kArray, kFetch };
  From from;
  graph::View view;
  const Cell* cell;
  const void* source;  // what tells it from others
  Recording::Fetch fetch;
};

struct Store {
  Cell* cell;
  bool is_new_cell;
  bool had_history;
  bool stays_a_leaf;
};

struct Action {
  std::string function;
  std::vector<const void*> objects;
  std::vector<double> numbers;
  Recording::Receive run;  // may be empty
};

// What surrounds one pass of the trace. Its outputs go to the stores, and the rest to the action.
struct Segment {
  std::vector<Input> inputs;
  std::vector<Store> stores;
  Action action;
};

struct Script {
  Conditions conditions;
  graph::Trace trace;
  std::vector<Segment> segments;
};

// The first difference, in words, or nothing. Both began where `before`'s conditions held.
std::string difference(const Script& before, const Script& after);

}  // namespace ftorch::step
