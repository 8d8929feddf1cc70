#include "exported/interpreter.hpp"

#include <ATen/ScalarOps.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/GradMode.h>

#include "exported/aliases.hpp"
#include "exported/python_operators.hpp"
#include "exported/schema.hpp"
#include "graph/interceptor.hpp"

namespace ftorch::exported {
namespace {

using torch::jit::Stack;

// Python converts these where a boxed call doesn't.
c10::IValue as_type(c10::IValue value, const c10::Argument& wanted) {
  c10::TypePtr type = wanted.type();
  if (const auto optional = type->cast<c10::OptionalType>()) type = optional->getElementType();
  if (const auto list = type->cast<c10::ListType>()) {
    if (!value.isList() && !(value.isScalar() && wanted.N())) return value;
    c10::impl::GenericList typed(list->getElementType());
    const bool of_reals = list->getElementType()->kind() == c10::TypeKind::FloatType;
    for (const c10::IValue& item :
         value.isList() ? value.toListRef().vec() : std::vector(*wanted.N(), value)) {
      typed.push_back(of_reals && item.isInt() ? c10::IValue(item.toScalar().toDouble()) : item);
    }
    return typed;
  }
  if (!value.isScalar()) return value;
  if (type->kind() == c10::TypeKind::TensorType) {
    return at::native::wrapped_scalar_tensor(value.toScalar());
  }
  return type->kind() == c10::TypeKind::FloatType ? value.toScalar().toDouble() : value;
}

// The name of the graph's value that an argument, or an item of a list, stands for.
const Json* name_in(const Json& argument) {
  if (argument.contains("name")) return &argument.at("name");
  const auto [form, value] = tagged(argument);
  if (form == "as_name") return &value;
  const bool may_name = form == "as_tensor" || form == "as_optional_tensor" ||
                        form == "as_sym_int" || form == "as_sym_bool" || form == "as_sym_float";
  return may_name ? name_in(value) : nullptr;
}

bool is_list_of_names(std::string_view form) {
  return form.ends_with("_tensors") || (form.starts_with("as_sym_") && form.ends_with('s'));
}

}  // namespace

class Interpreter::Compiler {
 public:
  Compiler(const Json& graph, at::Device device, Findings& findings, bool is_inner,
           Interpreter& out)
      : device_(device), findings_(findings), out_(out) {
    for (const Json& input : items(graph.at("inputs"))) out.inputs_.push_back(define(input));
    for (const Json& node : items(graph.at("nodes"))) add(node);
    slots_read_.clear();
    for (const Json& output : items(graph.at("outputs"))) out.outputs_.push_back(read(output));
    for (const size_t slot : shared_with_inner_graphs_) aliases_.add_write(slot);
    if (is_inner) {
      for (const size_t slot : slots_read_) aliases_.add_write(slot);
    }
    out.slot_count_ = last_use_.size();
    for (size_t slot = 0; slot < last_use_.size(); ++slot) {
      if (last_use_[slot] < out.nodes_.size()) out.nodes_[last_use_[slot]].freed.push_back(slot);
    }
  }

 private:
  Result define(const Json& argument) {
    const auto [form, value] = tagged(argument);
    Result result{{}, is_list_of_names(form)};
    for (const Json& item : result.is_list ? std::span(items(value)) : std::span(&argument, 1)) {
      const Json* name = name_in(item);
      result.slots.push_back(last_use_.size());
      if (name) slots_[text_of(*name)] = last_use_.size();
      last_use_.push_back(out_.nodes_.size());
    }
    return result;
  }

  Read read(const Json& argument) {
    if (const Json* name = name_in(argument)) {
      const auto found = slots_.find(text_of(*name));
      FTORCH_REQUIRE(found != slots_.end(), "its graph uses ", *name, ", which nothing gives");
      last_use_[found->second] = out_.nodes_.size();
      slots_read_.push_back(found->second);
      return [slot = found->second](const Slots& slots) { return slots[slot]; };
    }
    const auto [form, value] = tagged(argument);
    if (is_list_of_names(form)) {
      std::vector<Read> parts;
      for (const Json& item : items(value)) parts.push_back(read(item));
      return [parts](const Slots& slots) {
        c10::impl::GenericList list(c10::AnyType::get());
        for (const Read& part : parts) list.push_back(part(slots));
        return list;
      };
    }
    if (form.starts_with("as_sym_") || form == "as_optional_tensor") return read(value);
    return [literal = literal_of(argument, device_)](const Slots&) { return literal; };
  }

  void add(const Json& description) {
    const std::string target = text_of(description.at("target"));
    // It pins the kind and device, which a model may change.
    if (target == "torch.ops.aten._assert_tensor_metadata.default") return;
    const auto& inputs = items(description.at("inputs"));
    Node node;
    slots_read_.clear();
    const bool is_control_flow = target.starts_with("torch.ops.higher_order.");
    std::optional<size_t> aliased;
    if (const PythonOperator* arithmetic = find_python_operator(target)) {
      node.run = *arithmetic;
      for (const Json& input : inputs) node.arguments.push_back(read(input.at("arg")));
    } else if (is_control_flow) {
      add_control_flow(target, inputs, node);
    } else {
      aliased = add_operator(target, inputs, node);
    }
    for (const Json& output : items(description.at("outputs"))) {
      for (const size_t slot : node.results.emplace_back(define(output)).slots) {
        if (aliased) aliases_.add_alias(slot, *aliased);
        if (is_control_flow) shared_with_inner_graphs_.push_back(slot);
      }
    }
    if (is_control_flow) std::ranges::copy(slots_read_, back_inserter(shared_with_inner_graphs_));
    out_.nodes_.push_back(std::move(node));
  }

  // Gives the slot whose memory the results share, if any.
  std::optional<size_t> add_operator(const std::string& target, const Json::array_t& inputs,
                                     Node& node) {
    constexpr std::string_view kPrefix = "torch.ops.";
    std::optional<c10::OperatorHandle> op;
    const size_t first = target.find('.', kPrefix.size()), last = target.rfind('.');
    if (target.starts_with(kPrefix) && first < last) {
      const std::string overload = target.substr(last + 1);
      op = c10::Dispatcher::singleton().findSchema(
          {target.substr(kPrefix.size(), first - kPrefix.size()) +
               "::" + target.substr(first + 1, last - first - 1),
           overload == "default" ? "" : overload});
    }
    FTORCH_REQUIRE(op, "it uses the operator ", target, ", which libtorch doesn't have");
    std::map<std::string, const Json*> given;
    for (const Json& input : inputs) given[text_of(input.at("name"))] = &input.at("arg");
    note(*op, given);
    std::optional<size_t> aliased;
    for (const c10::Argument& wanted : op->schema().arguments()) {
      slots_read_.clear();
      const auto found = given.extract(wanted.name());
      FTORCH_REQUIRE(found || wanted.default_value(), target, " lacks its argument ",
                     wanted.name());
      const Read value = found ? read(*found.mapped())
                               : [value = *wanted.default_value()](const Slots&) { return value; };
      node.arguments.push_back(
          [value, wanted](const Slots& slots) { return as_type(value(slots), wanted); });
      if (!wanted.alias_info()) continue;
      for (const size_t slot : slots_read_) {
        if (wanted.alias_info()->isWrite()) aliases_.add_write(slot);
        aliased = aliased.value_or(slot);
      }
    }
    FTORCH_REQUIRE(given.empty(), target, " has no argument ", given.begin()->first,
                   " in this libtorch");
    node.run = [op = *op, is_copy = target == "torch.ops.aten.copy_.default"](Stack& stack) {
      // `buffer += 1` is exported with a copy onto itself, which backward would take for a change.
      if (is_copy && stack[0].isSameIdentity(stack[1])) return stack.resize(1);
      op.callBoxed(stack);
    };
    if (target == "torch.ops.aten.view.default" && aliased) {
      const auto reshape = c10::Dispatcher::singleton().findSchemaOrThrow("aten::reshape", "");
      node.run = [view = *op, reshape, may_copy = aliases_.may_copy(*aliased)](Stack& stack) {
        (*may_copy ? reshape : view).callBoxed(stack);
      };
    }
    return aliased;
  }

  void note(const c10::OperatorHandle& op, const std::map<std::string, const Json*>& given) {
    if (graph::reads_elements_unseen(op.schema().name()))
      findings_.unseen_work = op.schema().name();
    const auto literal = [&](std::initializer_list<const char*> names) -> const Json* {
      for (const char* name : names) {
        if (given.contains(name)) return &tagged(*given.at(name)).second;
      }
      return nullptr;
    };
    const Json* flag = literal({"train", "training", "use_input_stats"});
    const Json* chance = literal({"p", "dropout", "dropout_p"});
    const bool has_no_statistics =
        given.contains("running_mean") && tagged(*given.at("running_mean")).first == "as_none";
    // Attention has no flag: in evaluation mode it is given no dropout.
    const bool is_attention = op.schema().argumentIndexWithName("dropout_p").has_value();
    if (has_no_statistics || (chance && *chance == 0) || !(flag || (is_attention && chance)))
      return;
    findings_.is_training = findings_.is_training.value_or(false) || !flag || *flag == true;
  }

  // The first argument is a flag, then come graphs, and then their operands.
  void add_control_flow(const std::string& target, const Json::array_t& inputs, Node& node) {
    const bool is_branch = target.ends_with(".cond");
    FTORCH_REQUIRE(is_branch || target.ends_with(".wrap_with_set_grad_enabled"),
                   "it uses the operator ", target, ", which is not supported");
    std::vector<std::shared_ptr<const Interpreter>> graphs;
    for (const Json& input : inputs) {
      const auto [form, value] = tagged(input.at("arg"));
      if (form == "as_graph") {
        graphs.push_back(
            std::make_shared<Interpreter>(value.at("graph"), device_, findings_, true));
      } else if (is_list_of_names(form)) {
        for (const Json& item : items(value)) node.arguments.push_back(read(item));
      } else {
        node.arguments.push_back(read(input.at("arg")));
      }
    }
    FTORCH_REQUIRE(graphs.size() == 1U + is_branch && !node.arguments.empty(), target,
                   " has other arguments than expected");
    node.run = [graphs, is_branch](Stack& stack) {
      const bool flag = stack[0].isTensor() ? stack[0].toTensor().is_nonzero() : stack[0].toBool();
      stack.erase(stack.begin());
      const c10::AutoGradMode mode(c10::GradMode::is_enabled() && (is_branch || flag));
      graphs[is_branch && !flag]->run(stack);
    };
  }

  at::Device device_;
  Findings& findings_;
  Interpreter& out_;
  std::unordered_map<std::string, size_t> slots_;
  std::vector<size_t> last_use_;    // of each slot, as a node's position
  std::vector<size_t> slots_read_;  // since it was last cleared
  Aliases aliases_;
  std::vector<size_t> shared_with_inner_graphs_;  // whose writes are not followed
};

Interpreter::Interpreter(const Json& graph, at::Device device, Findings& findings, bool is_inner) {
  Compiler(graph, device, findings, is_inner, *this);
}

void Interpreter::store(Stack& values, const std::vector<Result>& results, Slots& slots) {
  // The results of a graph inside another come one by one, even if they are named as a list.
  const bool are_spread =
      results.size() == 1 && results[0].is_list && !(values.size() == 1 && values[0].isList());
  for (size_t i = 0; i < results.size() && (are_spread || i < values.size()); ++i) {
    const c10::ArrayRef<c10::IValue> given = are_spread           ? values
                                             : results[i].is_list ? values[i].toListRef()
                                                                  : c10::ArrayRef(&values[i], 1);
    FTORCH_REQUIRE(given.size() == results[i].slots.size(), "an operator gives ",
                   counted(given.size(), "tensor"), ", and when the model was exported ",
                   results[i].slots.size());
    for (size_t k = 0; k < given.size(); ++k) slots[results[i].slots[k]] = given[k];
  }
  values.clear();
}

void Interpreter::run(Stack& stack) const {
  Slots slots(slot_count_);
  store(stack, inputs_, slots);
  for (const Node& node : nodes_) {
    for (const Read& argument : node.arguments) stack.push_back(argument(slots));
    node.run(stack);
    store(stack, node.results, slots);
    for (const size_t slot : node.freed) slots[slot] = {};
  }
  for (const Read& output : outputs_) stack.push_back(output(slots));
}

}  // namespace ftorch::exported
