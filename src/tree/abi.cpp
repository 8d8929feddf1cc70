// ABI: parameter trees.
#include "core/guard.hpp"
#include "ftorch/tree.h"
#include "model/model.hpp"
#include "tree/changes.hpp"
#include "tree/tree.hpp"

using namespace ftorch;

namespace {

void add(ftorch_tree* handle, const char* name, NamedCells leaves) {
  const bool is_new = required(handle, "the tree's address") == nullptr;
  const auto tree = is_new ? std::make_shared<Tree>() : share(lookup<Tree>(*handle, "tree"));
  tree->add(&required(name, "name"), std::move(leaves));
  if (is_new) give_handle(handle, tree);
}

}  // namespace

ftorch_status ftorch_tree_add_tensor(ftorch_tree* tree, const char* name, ftorch_tensor tensor) {
  return guard(__func__, [&] { add(tree, name, {{"", share(lookup<Cell>(tensor, "tensor"))}}); });
}

ftorch_status ftorch_tree_add_array(ftorch_tree* tree, const char* name, const ftorch_array* array,
                                    ftorch_flag requires_grad) {
  return guard(__func__, [&] {
    const HostArray memory(required(array, "array"));
    const bool trainable = flag_or(requires_grad, at::isFloatingType(memory.kind()));
    add(tree, name, {{"", std::make_shared<Cell>(memory, at::kCPU, trainable)}});
  });
}

ftorch_status ftorch_tree_add_tree(ftorch_tree* tree, const char* name, ftorch_tree branch) {
  return guard(__func__, [&] { add(tree, name, lookup<Tree>(branch, "tree").leaves()); });
}

ftorch_status ftorch_tree_add_model(ftorch_tree* tree, const char* name, ftorch_model model) {
  return guard(__func__, [&] { add(tree, name, named_parameters(lookup<Model>(model, "model"))); });
}

ftorch_status ftorch_tree_from_tensors(ftorch_tree* tree, const ftorch_tensor tensors[],
                                       int32_t count) {
  return guard(__func__,
               [&] { give_handle(tree, std::make_shared<Tree>(named_cells(tensors, count))); });
}

ftorch_status ftorch_tree_count(ftorch_tree tree, int32_t* count) {
  return guard(__func__, [&] {
    required(count, "count") = static_cast<int32_t>(lookup<Tree>(tree, "tree").leaves().size());
  });
}

ftorch_status ftorch_tree_size(ftorch_tree tree, int64_t* size) {
  return guard(__func__, [&] { required(size, "size") = lookup<Tree>(tree, "tree").size(); });
}

ftorch_status ftorch_tree_name(ftorch_tree tree, int32_t index, int32_t base, const char** name) {
  return guard(__func__, [&] {
    const NamedCells& leaves = lookup<Tree>(tree, "tree").leaves();
    const int64_t position = int64_t{index} - base;
    FTORCH_REQUIRE(position >= 0 && position < std::ssize(leaves), "there is no tensor ", index,
                   ": the tree has ", leaves.size(), ", numbered from ", base);
    required(name, "name") = lend_text(leaves[position].name);
  });
}

ftorch_status ftorch_tree_get_tensor(ftorch_tensor* tensor, ftorch_tree tree, const char* name) {
  return guard(__func__, [&] {
    give_handle(tensor, lookup<Tree>(tree, "tree").at(&required(name, "name")));
  });
}

ftorch_status ftorch_tree_get_branch(ftorch_tree* branch, ftorch_tree tree, const char* name) {
  return guard(__func__, [&] {
    give_handle(branch,
                std::make_shared<Tree>(lookup<Tree>(tree, "tree").branch(&required(name, "name"))));
  });
}

ftorch_status ftorch_tree_pack(ftorch_tensor* target, ftorch_tree tree, ftorch_flag gradients) {
  return guard(__func__, [&] {
    store_result(target, /*is_new=*/true, [&](Loans&) {
      return lookup<Tree>(tree, "tree").pack(flag_or(gradients, false));
    });
  });
}

ftorch_status ftorch_tree_unpack(ftorch_tree tree, ftorch_tensor flat, ftorch_flag gradients) {
  return guard(__func__, [&] {
    lookup<Tree>(tree, "tree")
        .unpack(value_of(lookup<Cell>(flat, "vector")), flag_or(gradients, false));
  });
}

ftorch_status ftorch_tree_grad(ftorch_tree* gradients, ftorch_tree tree, ftorch_tensor loss,
                               double* value) {
  return guard(__func__, [&] {
    required(value, "value");
    const Tree* receiver = required(gradients, "the gradients' address") == nullptr
                               ? nullptr
                               : &lookup<Tree>(*gradients, "tree of gradients");
    const Tree& parameters = lookup<Tree>(tree, "tree");
    FTORCH_REQUIRE(receiver != &parameters, "the gradients need a tree of their own");
    const Cell& result = lookup<Cell>(loss, "loss");
    NamedCells found = parameters.gradients_of(result.variable());
    const double number = value_of(result).item<double>();
    receiver ? receiver->assign(found)
             : give_handle(gradients, std::make_shared<Tree>(std::move(found)));
    *value = number;
  });
}
