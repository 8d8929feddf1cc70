// The content of a checkpoint: tensors by name. Numbers and text are tensors too.
#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>

namespace ftorch {

class Archive {
 public:
  // Keeps the tensor itself.
  void put(const std::string& name, const at::Tensor& value);
  void put_real(const std::string& name, double value);
  void put_integer(const std::string& name, int64_t value);
  void put_text(const std::string& name, const std::string& text);

  const std::map<std::string, at::Tensor>& tensors() const { return tensors_; }
  bool contains(const std::string& name) const { return tensors_.contains(name); }
  // The names that start with `prefix`, without it.
  std::vector<std::string> names_below(const std::string& prefix) const;

  // These fail, with FTORCH_FILE_ERROR, for an item that is missing or has another form.
  const at::Tensor& get(const std::string& name) const;
  const at::Tensor& get(const std::string& name, at::ScalarType kind, at::IntArrayRef shape) const;
  // With the kind and shape of `form`, on the host.
  const at::Tensor& get_like(const std::string& name, const at::Tensor& form) const;
  double real(const std::string& name) const;
  // At least 0, and far from overflowing.
  int64_t count(const std::string& name) const;
  std::string text(const std::string& name) const;

 private:
  std::map<std::string, at::Tensor> tensors_;
};

}  // namespace ftorch

// For a checkpoint that doesn't fit what it is loaded into.
#define FTORCH_REQUIRE_SAVED(condition, ...)                                             \
  do {                                                                                   \
    if (!(condition)) ::ftorch::fail(FTORCH_FILE_ERROR, "the checkpoint ", __VA_ARGS__); \
  } while (false)
