// The ABI's arguments of any type, read as what an operation needs.
#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <string_view>
#include <vector>

#include "ftorch/operations.h"
#include "tensor/cell.hpp"

namespace ftorch {

class Operands;

// Each reading fails, naming the argument, unless it is of a form that fits.
class Operand {
 public:
  Operand(const ftorch_operand& given, const char* name, Operands& all)
      : given_(given), name_(name), all_(all) {}

  const char* name() const { return name_; }
  int32_t form() const { return given_.form; }
  bool is_given() const { return form() != FTORCH_OPERAND_ABSENT; }
  bool is_number() const { return form() == FTORCH_OPERAND_NUMBER; }
  bool is_integer() const { return is_number() && given_.scalar.is_integer; }
  // A tensor, an array or a flag that holds logicals.
  bool is_logical() const;

  // A number becomes a tensor that takes the kind of those it meets.
  at::Tensor tensor() const;
  // Logicals, or integers that are true unless 0.
  at::Tensor mask() const;
  // A list, or whatever tensor() takes.
  std::vector<at::Tensor> tensors() const;
  HostArray array() const;
  at::Scalar number() const;
  double real_or(double fallback) const { return is_given() ? number().toDouble() : fallback; }
  int64_t integer() const;
  // One, or a list.
  Extents integers() const;
  std::vector<double> reals() const;
  bool flag_or(bool fallback) const;
  std::string_view text() const;

  // 0-based. Negative ones count from the end in every language.
  int64_t dim(int64_t rank) const { return checked_dim(integer(), rank); }
  int64_t dim_or_first(int64_t rank) const;
  // Distinct ones.
  Extents dims(int64_t rank) const;

 private:
  [[noreturn]] void refuse(const char* wanted) const;
  int64_t checked_dim(int64_t dim, int64_t rank) const;
  template <class Element>
  std::vector<Element> list(const char* wanted) const;

  const ftorch_operand& given_;
  const char* name_;
  Operands& all_;
};

class Operands {
 public:
  Operands(std::span<const ftorch_operand> given, int32_t base, Loans& loans)
      : given_(given), base_(base), loans_(loans) {}

  // Those past the end are absent.
  Operand operator()(size_t position, const char* name);
  size_t size() const { return given_.size(); }
  // The first subscript: 0 or 1.
  int64_t base() const { return base_; }
  // `result`, or a copy if it shares memory with an operand, which may change later.
  at::Tensor unshared(at::Tensor result) const;

 private:
  friend class Operand;

  at::Tensor note(at::Tensor read);
  // That of the first tensor. Plain arrays are copied there.
  at::Device device() const;

  std::span<const ftorch_operand> given_;
  int32_t base_;
  Loans& loans_;
  c10::SmallVector<const c10::StorageImpl*, 4> read_;
};

// Whether Operand::tensor made it from a number.
inline bool is_number(const at::Tensor& x) {
  return x.unsafeGetTensorImpl()->is_wrapped_number();
}

at::Scalar to_scalar(const ftorch_scalar& scalar);
ftorch_operand to_operand(ftorch_tensor tensor);

// Stores compute(operands) into an ABI `target`.
template <class Compute>
void store_from_operands(ftorch_tensor* target, const ftorch_operand given[], int32_t count,
                         int32_t base, Compute&& compute) {
  store_result(target, /*is_new=*/true, [&](Loans& loans) {
    Operands operands(required(given, count, "operands"), base, loans);
    return operands.unshared(compute(operands));
  });
}

// `role` names one of them in messages.
std::vector<at::Tensor> read_all(const ftorch_tensor tensors[], int32_t count, const char* role,
                                 Loans& loans);

// Stores each result into one of the ABI `targets`, all or none.
void store_results(std::span<ftorch_tensor> targets, std::vector<at::Tensor> results, bool are_new);

}  // namespace ftorch
