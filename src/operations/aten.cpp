// ABI: any ATen operator, by name.
#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <map>

#include "core/guard.hpp"
#include "operations/operands.hpp"

using namespace ftorch;

namespace {

using Overloads = std::vector<c10::OperatorHandle>;

// Those that change no argument, under both "name" and "name.overload".
const std::map<std::string, Overloads, std::less<>>& operators() {
  static const auto& by_name = *[] {
    auto* found = new std::map<std::string, Overloads, std::less<>>;
    auto& dispatcher = c10::Dispatcher::singleton();
    auto names = dispatcher.getAllOpNames();
    std::ranges::sort(names, {}, &c10::OperatorName::overload_name);
    for (const c10::OperatorName& name : names) {
      constexpr std::string_view kPrefix = "aten::";
      const auto op = name.name.starts_with(kPrefix) ? dispatcher.findSchema(name) : std::nullopt;
      if (!op) continue;
      const std::string plain = name.name.substr(kPrefix.size());
      for (const std::string& key : {plain, plain + "." + name.overload_name}) {
        Overloads& overloads = (*found)[key];
        if (!op->schema().is_mutable()) overloads.push_back(*op);
      }
    }
    return found;
  }();
  return by_name;
}

// Whether the operand's form is one that the type takes. Numbers stand for tensors only if `loose`.
bool fits(const Operand& operand, const c10::Type& type, bool loose) {
  using Kind = c10::TypeKind;
  const int32_t form = operand.form();
  switch (type.kind()) {
    case Kind::OptionalType:
      return fits(operand, *type.containedType(0), loose);
    case Kind::TensorType:
      return form == FTORCH_OPERAND_TENSOR ||
             (loose && form != FTORCH_OPERAND_TEXT && form != FTORCH_OPERAND_TENSORS);
    case Kind::IntType:
    case Kind::SymIntType:
      return operand.is_integer();
    case Kind::FloatType:
    case Kind::NumberType:
      return operand.is_number();
    case Kind::BoolType:
      return form == FTORCH_OPERAND_FLAG;
    case Kind::StringType:
      return form == FTORCH_OPERAND_TEXT;
    case Kind::ListType: {
      const Kind element = type.containedType(0)->kind();
      if (element == Kind::TensorType || element == Kind::OptionalType) {
        return form == FTORCH_OPERAND_TENSORS;
      }
      return (element == Kind::IntType || element == Kind::SymIntType ||
              element == Kind::FloatType) &&
             (form == FTORCH_OPERAND_ARRAY || (loose && operand.is_integer()));
    }
    default:
      return false;
  }
}

bool fits(Operands& in, const c10::FunctionSchema& schema, bool loose) {
  const auto& arguments = schema.arguments();
  for (size_t i = 0; i < std::max(in.size(), arguments.size()); ++i) {
    const Operand operand = in(i, "argument");
    if (i >= arguments.size()) {
      if (operand.is_given()) return false;
    } else if (operand.is_given()
                   ? !fits(operand, *arguments[i].type(), loose)
                   : !arguments[i].default_value() &&
                         arguments[i].type()->kind() != c10::TypeKind::OptionalType) {
      return false;
    }
  }
  return true;
}

c10::IValue to_value(const Operand& operand, const c10::Argument& argument) {
  using Kind = c10::TypeKind;
  if (!operand.is_given()) return argument.default_value().value_or(c10::IValue());
  c10::TypePtr type = argument.type();
  if (type->kind() == Kind::OptionalType) type = type->containedType(0);
  if (type->kind() == Kind::TensorType) return operand.tensor();
  if (type->kind() == Kind::FloatType) return operand.number().toDouble();
  if (type->kind() == Kind::StringType) return std::string(operand.text());
  if (type->kind() != Kind::ListType) return operand.number();

  const Kind element = type->containedType(0)->kind();
  if (element == Kind::TensorType) return operand.tensors();
  if (element == Kind::FloatType) return operand.reals();
  if (element == Kind::OptionalType) {
    c10::List<std::optional<at::Tensor>> tensors;
    for (const at::Tensor& tensor : operand.tensors()) tensors.push_back(tensor);
    return tensors;
  }
  const Extents integers = operand.integers();
  // As in PyTorch, one number stands for a pair such as a stride.
  if (operand.is_integer()) return std::vector<int64_t>(argument.N().value_or(1), integers[0]);
  return std::vector<int64_t>(integers.begin(), integers.end());
}

const c10::OperatorHandle& choose(std::string_view name, Operands& in) {
  const auto found = operators().find(name);
  FTORCH_REQUIRE(found != operators().end(), "ATen has no operator named '", name, "'");
  FTORCH_REQUIRE(!found->second.empty(), name,
                 " changes its arguments; use the form that returns a new tensor");
  for (const bool loose : {false, true}) {
    for (const c10::OperatorHandle& op : found->second) {
      if (fits(in, op.schema(), loose)) return op;
    }
  }
  std::vector<std::string> schemas;
  for (const c10::OperatorHandle& op : found->second) schemas.push_back(c10::str(op.schema()));
  fail(FTORCH_BAD_ARGUMENT, "the arguments fit no form of ", name, ": ", c10::Join("; ", schemas));
}

std::vector<at::Tensor> call(std::string_view name, Operands& in) {
  const c10::OperatorHandle& op = choose(name, in);
  torch::jit::Stack stack;
  for (const c10::Argument& argument : op.schema().arguments()) {
    stack.push_back(to_value(in(stack.size(), argument.name().c_str()), argument));
  }
  op.callBoxed(stack);
  std::vector<at::Tensor> results;
  for (const c10::IValue& result : stack) {
    FTORCH_REQUIRE(result.isTensor() || result.isTensorList(), name, " returns ", result.tagKind(),
                   ", which is not a tensor");
    for (const at::Tensor& tensor :
         result.isTensor() ? std::vector{result.toTensor()} : result.toTensorVector()) {
      if (tensor.defined()) results.push_back(in.unshared(tensor));
    }
  }
  return results;
}

}  // namespace

ftorch_status ftorch_tensor_aten(ftorch_tensor targets[], int32_t target_count, const char* name,
                                 const ftorch_operand operands[], int32_t count) {
  return replayable_guard(__func__, [&] {
    const auto outputs = required(targets, target_count, "targets");
    auto results = Loans::during([&](Loans& loans) {
      Operands in(required(operands, count, "operands"), /*base=*/0, loans);
      return call(&required(name, "name"), in);
    });
    FTORCH_REQUIRE(outputs.size() <= results.size(), name, " returns ",
                   counted(results.size(), "tensor"), ", not ", outputs.size());
    store_results(outputs, std::move(results), /*are_new=*/false);
  });
}
