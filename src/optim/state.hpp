// What an Algorithm remembers of one parameter.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "optim/algorithm.hpp"

namespace ftorch::optim {

class State {
 public:
  // Gives first values to whatever the algorithm needs and the state lacks, and to `also`.
  void prepare(const Algorithm& algorithm, const at::Tensor& variable, std::string_view also = {});

  // The items that it has so far.
  std::vector<std::string> names(const Algorithm& algorithm, const at::Tensor& variable) const;
  // These two need a prepared state. Setting replaces a tensor, so copies of the state keep theirs.
  at::Tensor get(const Algorithm& algorithm, const at::Tensor& variable,
                 std::string_view name) const;
  void set(const Algorithm& algorithm, const at::Tensor& variable, std::string_view name,
           const at::Tensor& value);

  Counters counters;
  StateTensors tensors;  // dense; those of an elementwise rule have the same strides

 private:
  struct Form {
    Extents shape;
    at::ScalarType kind;
    at::Device device;
  };
  std::optional<Form> form_;  // of the variable, when the state was first prepared
};

}  // namespace ftorch::optim
