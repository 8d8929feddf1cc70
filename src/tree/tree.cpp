#include "tree/tree.hpp"

#include <ATen/ops/empty.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <unordered_set>

#include "autograd/gradients.hpp"
#include "model/model.hpp"
#include "tensor/describe.hpp"
#include "tree/changes.hpp"

namespace ftorch {
namespace {

bool is_trainable(const at::Tensor& variable) {
  return variable.requires_grad() && variable.is_leaf();
}

// Calls visit(cell, part) with each leaf's part of `flat`, in the leaf's shape.
template <class Visit>
void for_each_part(const NamedCells& leaves, const at::Tensor& flat, Visit visit) {
  int64_t offset = 0;
  for (const auto& [name, cell] : leaves) {
    const at::Tensor& variable = cell->variable();
    visit(*cell, flat.narrow(0, offset, variable.numel()).view(variable.sizes()));
    offset += variable.numel();
  }
}

}  // namespace

NamedCells named_cells(const ftorch_tensor tensors[], int32_t count) {
  NamedCells cells;
  for (const ftorch_tensor tensor : required(tensors, count, "parameters")) {
    Cell& cell = lookup<Cell>(tensor, "parameter", std::ssize(cells));
    cells.push_back({std::to_string(cells.size()), share(cell)});
  }
  return cells;
}

NamedCells named_parameters(const Model& model) {
  NamedCells cells;
  for (const auto& [name, cell] : model.parameters()) cells.push_back({name, share(*cell)});
  return cells;
}

void Tree::add(const std::string& name, NamedCells leaves) {
  std::unordered_set<std::string_view> added;
  for (NamedCell& leaf : leaves) {
    leaf.name = name + (name.empty() || leaf.name.empty() ? "" : ".") + leaf.name;
    FTORCH_REQUIRE(!leaf.name.empty(), "a tensor in a tree needs a name");
    FTORCH_REQUIRE(!positions_.contains(leaf.name) && added.insert(leaf.name).second,
                   "the tree already has a tensor named '", leaf.name, "'");
  }
  for (NamedCell& leaf : leaves) {
    positions_.emplace(leaf.name, leaves_.size());
    leaves_.push_back(std::move(leaf));
  }
}

int64_t Tree::size() const {
  int64_t total = 0;
  for (const NamedCell& leaf : leaves_) total += leaf.cell->variable().numel();
  return total;
}

const std::shared_ptr<Cell>& Tree::at(const std::string& name) const {
  const auto found = positions_.find(name);
  FTORCH_REQUIRE(found != positions_.end(), "the tree has no tensor named '", name, "'");
  return leaves_[found->second].cell;
}

NamedCells Tree::branch(const std::string& name) const {
  const std::string prefix = name + ".";
  NamedCells below;
  for (const auto& [full_name, cell] : leaves_) {
    if (full_name.starts_with(prefix)) below.push_back({full_name.substr(prefix.size()), cell});
  }
  FTORCH_REQUIRE(!below.empty(), "the tree has no branch named '", name, "'");
  return below;
}

at::TensorOptions Tree::flat_options() const {
  FTORCH_REQUIRE(!leaves_.empty(), "the tree is empty");
  const at::Tensor& first = leaves_[0].cell->variable();
  for (const auto& [name, cell] : leaves_) {
    FTORCH_REQUIRE(cell->variable().dtype() == first.dtype(), "one vector cannot hold both '",
                   leaves_[0].name, "', which is ", describe(first.scalar_type()), ", and '", name,
                   "', which is ", describe(cell->variable().scalar_type()));
  }
  return first.options();
}

at::Tensor Tree::pack(bool gradients) const {
  const at::Tensor flat = at::empty({size()}, flat_options());
  bool was_reached = !gradients;
  for_each_part(leaves_, flat, [&](const Cell& cell, const at::Tensor& part) {
    const at::Tensor& variable = cell.variable();
    const at::Tensor source = !gradients               ? value_of(cell)
                              : is_trainable(variable) ? variable.grad()
                                                       : at::Tensor();
    source.defined() ? part.copy_(source.detach().to_dense()) : part.zero_();
    was_reached = was_reached || source.defined() || cell.gradient_was_cleared();
  });
  FTORCH_REQUIRE(was_reached, "the tree has no gradients yet: no call to backward has reached it");
  return flat;
}

void Tree::unpack(const at::Tensor& flat, bool gradients) const {
  const at::TensorOptions options = flat_options();
  // A copy, since the vector may share memory with the tensors.
  const at::Tensor source = conform(flat, {size()}, options.dtype().toScalarType(),
                                    options.device(), "the vector", "the packed tree")
                                .clone(at::MemoryFormat::Contiguous);
  Changes changes;
  for_each_part(leaves_, source, [&](Cell& cell, const at::Tensor& part) {
    if (!gradients) changes.set_value(cell, part);
    if (gradients && is_trainable(cell.variable())) changes.set_gradient(cell, part);
  });
  changes.commit();
}

NamedCells Tree::gradients_of(const at::Tensor& loss) const {
  FTORCH_REQUIRE(loss.numel() == 1, "the loss must have one element, but has shape ", loss.sizes());
  FTORCH_REQUIRE(loss.requires_grad(), "the loss has no autograd history");
  std::vector<at::Tensor> inputs;
  for (const NamedCell& leaf : leaves_) {
    if (leaf.cell->variable().requires_grad()) inputs.push_back(leaf.cell->variable());
  }
  FTORCH_REQUIRE(!inputs.empty(), "no tensor in the tree has requires_grad set");
  const Tensors found = gradients({loss}, inputs, {at::ones_like(loss)}, /*create_graph=*/false,
                                  /*retain_graph=*/false);
  Cell::end_history_epoch();
  FTORCH_REQUIRE(std::ranges::any_of(found, &at::Tensor::defined),
                 "the loss was not computed from any tensor in the tree");
  NamedCells named;
  auto next = found.begin();
  for (const auto& [name, cell] : leaves_) {
    const at::Tensor gradient = at::zeros_like(cell->variable());
    if (cell->variable().requires_grad() && next++->defined()) gradient.copy_(next[-1]);
    named.push_back({name, std::make_shared<Cell>(gradient)});
  }
  return named;
}

void Tree::assign(const NamedCells& source) const {
  FTORCH_REQUIRE(source.size() == leaves_.size(), "the result has ",
                 counted(source.size(), "tensor"), ", but the tree that receives it has ",
                 leaves_.size());
  Changes changes;
  for (const auto& [name, cell] : source) changes.set_value(*at(name), value_of(*cell));
  changes.commit();
}

}  // namespace ftorch
