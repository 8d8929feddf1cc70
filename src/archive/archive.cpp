#include "archive/archive.hpp"

#include <ATen/ops/empty.h>
#include <ATen/ops/scalar_tensor.h>

#include "core/error.hpp"
#include "tensor/describe.hpp"

namespace ftorch {

void Archive::put(const std::string& name, const at::Tensor& value) {
  FTORCH_REQUIRE(tensors_.emplace(name, value.detach()).second, "two tensors are named '", name,
                 "'");
}

void Archive::put_real(const std::string& name, double value) {
  put(name, at::scalar_tensor(value, at::kDouble));
}

void Archive::put_integer(const std::string& name, int64_t value) {
  put(name, at::scalar_tensor(value, at::kLong));
}

void Archive::put_text(const std::string& name, const std::string& text) {
  const at::Tensor bytes = at::empty({std::ssize(text)}, at::kByte);
  text.copy(static_cast<char*>(bytes.mutable_data_ptr()), text.size());
  put(name, bytes);
}

std::vector<std::string> Archive::names_below(const std::string& prefix) const {
  std::vector<std::string> names;
  for (auto item = tensors_.lower_bound(prefix);
       item != tensors_.end() && item->first.starts_with(prefix); ++item) {
    names.push_back(item->first.substr(prefix.size()));
  }
  return names;
}

const at::Tensor& Archive::get(const std::string& name) const {
  const auto found = tensors_.find(name);
  FTORCH_REQUIRE_SAVED(found != tensors_.end(), "has no '", name, "'");
  return found->second;
}

const at::Tensor& Archive::get(const std::string& name, at::ScalarType kind,
                               at::IntArrayRef shape) const {
  const at::Tensor& saved = get(name);
  FTORCH_REQUIRE_SAVED(saved.scalar_type() == kind && saved.sizes() == shape, "has '", name,
                       "' as ", describe(saved), ", but here it is ", describe(kind), " ", shape);
  return saved;
}

const at::Tensor& Archive::get_like(const std::string& name, const at::Tensor& form) const {
  return get(name, form.scalar_type(), form.sizes());
}

double Archive::real(const std::string& name) const {
  return get(name, at::kDouble, {}).item<double>();
}

int64_t Archive::count(const std::string& name) const {
  const auto value = get(name, at::kLong, {}).item<int64_t>();
  FTORCH_REQUIRE_SAVED(value >= 0 && value <= int64_t{1} << 53, "has ", value, " as '", name,
                       "', which is no count");
  return value;
}

std::string Archive::text(const std::string& name) const {
  const at::Tensor& bytes = get(name, at::kByte, {get(name).numel()});
  const auto* first = static_cast<const char*>(bytes.const_data_ptr());
  return {first, first + bytes.numel()};
}

}  // namespace ftorch
