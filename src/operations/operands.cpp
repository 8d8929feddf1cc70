#include "operations/operands.hpp"

#include <ATen/ScalarOps.h>

#include <algorithm>

#include "tensor/describe.hpp"

namespace ftorch {
namespace {

constexpr ftorch_operand kAbsent{};

// The elements of an array of rank 0 or 1, read without ATen, which a recording would see.
template <class Element>
std::vector<Element> elements_of(const HostArray& array) {
  std::vector<Element> elements(array.size());
  const auto read = [&]<class Stored>(Stored) {
    const int64_t stride = array.shape().empty() ? 0 : array.strides()[0];
    for (int64_t i = 0; i < array.size(); ++i) {
      elements[i] = static_cast<Element>(static_cast<const Stored*>(array.data())[i * stride]);
    }
    return elements;
  };
  switch (array.kind()) {
    case at::kChar:
      return read(int8_t{});
    case at::kShort:
      return read(int16_t{});
    case at::kInt:
      return read(int32_t{});
    case at::kLong:
      return read(int64_t{});
    case at::kHalf:
      return read(at::Half{});
    case at::kFloat:
      return read(float{});
    case at::kDouble:
      return read(double{});
    default:
      return read(uint8_t{});
  }
}

}  // namespace

at::Scalar to_scalar(const ftorch_scalar& scalar) {
  return scalar.is_integer ? at::Scalar(scalar.integer_value) : at::Scalar(scalar.real_value);
}

ftorch_operand to_operand(ftorch_tensor tensor) {
  ftorch_operand operand;  // large, and the rest is not read
  operand.form = FTORCH_OPERAND_TENSOR;
  operand.tensor = tensor;
  return operand;
}

void Operand::refuse(const char* wanted) const {
  FTORCH_REQUIRE(is_given(), name_, " must be given");
  FTORCH_REQUIRE(form() != FTORCH_OPERAND_UNSUPPORTED, name_, " must be ", wanted,
                 "; arrays have rank 1 to 5, and gfortran needs parentheses around a component "
                 "such as particles%mass");
  fail(FTORCH_BAD_ARGUMENT, name_, " must be ", wanted);
}

bool Operand::is_logical() const {
  if (form() == FTORCH_OPERAND_TENSOR) {
    return lookup<Cell>(given_.tensor, name_).variable().scalar_type() == at::kBool;
  }
  return form() == FTORCH_OPERAND_FLAG || form() == FTORCH_OPERAND_LOGICALS ||
         (form() == FTORCH_OPERAND_ARRAY && given_.array.dtype == FTORCH_BOOL);
}

at::Tensor Operand::tensor() const {
  switch (form()) {
    case FTORCH_OPERAND_TENSOR:
      return all_.note(lookup<Cell>(given_.tensor, name_).read(all_.loans_));
    case FTORCH_OPERAND_NUMBER:
    case FTORCH_OPERAND_FLAG:
      return at::native::wrapped_scalar_tensor(number());
    case FTORCH_OPERAND_ARRAY:
    case FTORCH_OPERAND_LOGICALS: {
      refuse_replay("uses a plain array as an operand; bind a tensor to it");
      const at::Tensor array = all_.loans_.borrow(HostArray(given_.array), all_.device());
      return form() == FTORCH_OPERAND_ARRAY ? all_.note(array) : array.ne(0);
    }
  }
  refuse("a tensor, a number or an array");
}

at::Tensor Operand::mask() const {
  const at::Tensor value = tensor();
  if (value.is_floating_point()) refuse("logical, as the result of a comparison is");
  return value.scalar_type() == at::kBool ? value : value.ne(0);
}

std::vector<at::Tensor> Operand::tensors() const {
  if (form() != FTORCH_OPERAND_TENSORS) return {tensor()};
  std::vector<at::Tensor> values;
  for (const int64_t handle : elements_of<int64_t>(HostArray(given_.array))) {
    const Cell& cell = lookup<Cell>(reinterpret_cast<void*>(handle), "tensor", std::ssize(values));
    values.push_back(all_.note(cell.read(all_.loans_)));
  }
  return values;
}

HostArray Operand::array() const {
  if (form() != FTORCH_OPERAND_ARRAY) refuse("an array of numbers");
  return HostArray(given_.array);
}

at::Scalar Operand::number() const {
  if (form() == FTORCH_OPERAND_FLAG) return flag_or(false);
  if (!is_number()) refuse("a number");
  return to_scalar(given_.scalar);
}

int64_t Operand::integer() const {
  if (!is_integer()) refuse("an integer");
  return given_.scalar.integer_value;
}

template <class Element>
std::vector<Element> Operand::list(const char* wanted) const {
  if (is_integer()) return {static_cast<Element>(integer())};
  if (form() != FTORCH_OPERAND_ARRAY || given_.array.rank > 1) refuse(wanted);
  const HostArray array(given_.array);
  const bool loses_digits = std::is_integral_v<Element> && at::isFloatingType(array.kind());
  if (loses_digits && array.size() > 0) refuse(wanted);
  return elements_of<Element>(array);
}

Extents Operand::integers() const {
  const auto values = list<int64_t>("an integer or a list of integers");
  return Extents(values.begin(), values.end());
}

std::vector<double> Operand::reals() const {
  return list<double>("a list of numbers");
}

bool Operand::flag_or(bool fallback) const {
  if (!is_given()) return fallback;
  if (form() != FTORCH_OPERAND_FLAG) refuse("true or false");
  return given_.scalar.integer_value != 0;
}

std::string_view Operand::text() const {
  if (form() != FTORCH_OPERAND_TEXT) refuse("text");
  const HostArray letters(given_.array);
  return {static_cast<const char*>(letters.data()), static_cast<size_t>(letters.size())};
}

int64_t Operand::checked_dim(int64_t dim, int64_t rank) const {
  const int64_t position = dim < 0 ? dim + rank : dim - all_.base();
  FTORCH_REQUIRE(position >= 0 && position < rank, name_, " is ", dim, ", but there ",
                 rank == 1 ? "is " : "are ", counted(rank, "dimension"), ", numbered from ",
                 all_.base());
  return position;
}

int64_t Operand::dim_or_first(int64_t rank) const {
  return checked_dim(is_given() ? integer() : all_.base(), rank);
}

Extents Operand::dims(int64_t rank) const {
  Extents found;
  for (const int64_t dim : integers()) {
    const int64_t position = checked_dim(dim, rank);
    FTORCH_REQUIRE(std::ranges::count(found, position) == 0, name_, " names ", dim, " twice");
    found.push_back(position);
  }
  return found;
}

Operand Operands::operator()(size_t position, const char* name) {
  return {position < given_.size() ? given_[position] : kAbsent, name, *this};
}

at::Tensor Operands::note(at::Tensor read) {
  read_.push_back(read.storage().unsafeGetStorageImpl());
  return read;
}

at::Tensor Operands::unshared(at::Tensor result) const {
  if (!result.has_storage()) return result;
  const bool is_shared = std::ranges::count(read_, result.storage().unsafeGetStorageImpl()) > 0;
  // Repeated elements could not be stored into, and a number would go on acting as one.
  const bool is_odd = !result.is_non_overlapping_and_dense() || is_number(result);
  return is_shared || is_odd ? result.clone() : result;
}

at::Device Operands::device() const {
  const auto first = std::ranges::find(given_, int{FTORCH_OPERAND_TENSOR}, &ftorch_operand::form);
  return first == given_.end() ? at::kCPU
                               : lookup<Cell>(first->tensor, "operand").variable().device();
}

std::vector<at::Tensor> read_all(const ftorch_tensor tensors[], int32_t count, const char* role,
                                 Loans& loans) {
  std::vector<at::Tensor> values;
  for (const ftorch_tensor tensor : required(tensors, count, "the list of tensors")) {
    values.push_back(lookup<Cell>(tensor, role, std::ssize(values)).read(loans));
  }
  return values;
}

void store_results(std::span<ftorch_tensor> targets, std::vector<at::Tensor> results,
                   bool are_new) {
  std::vector<Target> outputs;
  for (size_t i = 0; i < targets.size(); ++i) {
    Target& output = outputs.emplace_back(&targets[i], "output", i);
    results[i] = output->prepare_store(std::move(results[i]), are_new);
  }
  for (size_t i = 0; i < targets.size(); ++i) {
    outputs[i]->commit_store(std::move(results[i]));
    outputs[i].publish();
  }
}

}  // namespace ftorch
