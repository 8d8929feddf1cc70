// The shapes and kinds of input for which a graph was exported.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <nlohmann/json_fwd.hpp>

namespace torch::jit {
struct CompilationUnit;
}

namespace ftorch::exported {

class Constraints {
 public:
  // `names` are the graph's names for the caller's inputs.
  Constraints(const nlohmann::json& program, const std::vector<std::string>& names);

  void check(at::TensorList inputs) const;
  // "x: float32 [s0, 3]", one a line.
  std::string describe() const;

 private:
  // scale * symbol + shift, or a fixed size if there is no symbol.
  struct Size {
    std::string symbol;
    int64_t scale = 0, shift = 0;
  };
  struct Input {
    std::string name;
    at::ScalarType kind;
    std::vector<Size> shape;
  };
  struct Guard {
    std::string text;
    std::shared_ptr<torch::jit::CompilationUnit> code;
  };

  static Size parse_size(std::string_view& text, int depth);
  void add_guard(const std::string& text);

  std::vector<Input> inputs_;
  std::map<std::string, std::pair<int64_t, int64_t>> ranges_;
  std::vector<Guard> guards_;
};

}  // namespace ftorch::exported
