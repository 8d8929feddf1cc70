#include "model/script_function.hpp"

#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/passes/inliner.h>

#include <set>
#include <unordered_map>
#include <unordered_set>

#include "core/error.hpp"
#include "graph/interceptor.hpp"

namespace ftorch {
namespace {

using Tensors = std::vector<at::Tensor>;
using Object = c10::intrusive_ptr<c10::ivalue::Object>;
using Replacements = std::unordered_map<const c10::TensorImpl*, at::Tensor>;

bool is_container(c10::TypePtr type) {
  if (const auto optional = type->cast<c10::OptionalType>()) type = optional->getElementType();
  return !type->is_module() && !type->containedTypes().empty();
}

// Refuses what TorchScript does without ATen, where the recorder cannot see, and gathers the
// tensors that the code holds.
void inspect(const torch::jit::Block& block, Tensors& constants) {
  static const std::set<std::string_view> kUnseen = {
      "prim::SetAttr",      "prim::Print",     "prim::tolist",
      "prim::fork",         "prim::Enter",     "prim::CallMethod",
      "prim::CallFunction", "prim::awaitable", "prim::grad",
      "aten::backward",     "aten::grad",      "aten::manual_seed",
      "aten::save",         "aten::str",       "aten::set_grad_enabled",
      "aten::tensor",       "aten::as_tensor"};
  for (const torch::jit::Node* node : block.nodes()) {
    const std::string kind = node->kind().toQualString();
    if (kUnseen.contains(kind) || graph::reads_elements_unseen(kind)) {
      throw graph::Unplannable("the model's code uses " + kind);
    }
    // A list or dictionary in a module can change with no prim::SetAttr.
    if (node->kind() == c10::prim::GetAttr && is_container(node->output()->type())) {
      throw graph::Unplannable("the model keeps a container, " + node->s(c10::attr::name));
    }
    if (node->kind() == c10::prim::Constant && node->hasAttribute(c10::attr::value) &&
        node->kindOf(c10::attr::value) == torch::jit::AttributeKind::t) {
      constants.push_back(node->t(c10::attr::value));
    }
    for (const torch::jit::Block* inner : node->blocks()) inspect(*inner, constants);
  }
}

// A copy of a module's tree of objects, which shares every tensor but those replaced.
Object copy_with(const Object& object, const Replacements& replacements) {
  Object copy = object->copy();
  for (size_t slot = 0; slot < copy->slots().size(); ++slot) {
    const c10::IValue value = copy->getSlot(slot);
    if (value.isModule()) copy->setSlot(slot, copy_with(value.toObject(), replacements));
    if (!value.isTensor()) continue;
    const auto found = replacements.find(value.toTensor().unsafeGetTensorImpl());
    if (found != replacements.end()) copy->setSlot(slot, found->second);
  }
  return copy;
}

}  // namespace

void collect_tensors(c10::IValue&& result, Tensors& tensors) {
  if (result.isTensor()) {
    tensors.push_back(std::move(result).toTensor());
    FTORCH_REQUIRE(tensors.back().defined(), "the model returns an undefined tensor");
    return;
  }
  FTORCH_REQUIRE(result.isTuple() || result.isList(), "the model returns ",
                 result.type()->repr_str(), ", not a tensor or a tuple or list of tensors");
  const c10::ArrayRef<c10::IValue> items =
      result.isTuple() ? result.toTupleRef().elements().asArrayRef() : result.toListRef();
  for (c10::IValue item : items) collect_tensors(std::move(item), tensors);
}

ScriptFunction::ScriptFunction(torch::jit::Function& forward) : schema_(forward.getSchema()) {
  // The bare interpreter, because the executor's fused kernels would bypass the recorder.
  auto code_graph = torch::jit::toGraphFunction(forward).graph()->copy();
  torch::jit::Inline(*code_graph);
  try {
    inspect(*code_graph->block(), constants_);
    code_ = torch::jit::Code(code_graph, "forward");
  } catch (const graph::Unplannable& reason) {
    refusal_ = reason.what();
  }
}

graph::Recordable ScriptFunction::bind(const torch::jit::Module& module, size_t input_count,
                                       Tensors parameters) const {
  if (!refusal_.empty()) throw graph::Unplannable(refusal_);
  std::unordered_set<const c10::TensorImpl*> are_arguments;
  for (const at::Tensor& parameter : parameters)
    are_arguments.insert(parameter.unsafeGetTensorImpl());
  Tensors constants = constants_;
  for (const c10::IValue& attribute : module.attributes()) {
    if (attribute.isTensor() &&
        !are_arguments.contains(attribute.toTensor().unsafeGetTensorImpl())) {
      constants.push_back(attribute.toTensor());
    }
  }

  // The copy keeps the present mode, which may change before backward calls the function again.
  auto function = [self = copy_with(module._ivalue(), {}), input_count,
                   parameters = std::move(parameters), schema = schema_,
                   code = code_](at::TensorList values) {
    Replacements replacements;
    for (size_t i = 0; i < parameters.size(); ++i) {
      replacements[parameters[i].unsafeGetTensorImpl()] = values[input_count + i];
    }
    torch::jit::Stack stack{copy_with(self, replacements)};
    stack.insert(stack.end(), values.begin(), values.begin() + input_count);
    schema.checkAndNormalizeInputs(stack);
    torch::jit::InterpreterState(code).run(stack);
    Tensors results;
    collect_tensors(std::move(stack.back()), results);
    return results;
  };
  return {std::move(function), std::move(constants)};
}

}  // namespace ftorch
