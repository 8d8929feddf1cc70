// Tensors with dotted names, in the order in which they were added.
#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "tensor/cell.hpp"

namespace ftorch {

class Model;

struct NamedCell {
  std::string name;
  std::shared_ptr<Cell> cell;
};
using NamedCells = std::vector<NamedCell>;

// Named by position, counted from 0.
NamedCells named_cells(const ftorch_tensor tensors[], int32_t count);
NamedCells named_parameters(const Model& model);

class Tree final : public Object {
 public:
  static constexpr ObjectType kType{"a tree"};

  explicit Tree(NamedCells leaves = {}) : Object(kType) { add("", std::move(leaves)); }

  // Puts the leaves below `name`. Either may be unnamed.
  void add(const std::string& name, NamedCells leaves);

  const NamedCells& leaves() const { return leaves_; }
  int64_t size() const;
  const std::shared_ptr<Cell>& at(const std::string& name) const;
  NamedCells branch(const std::string& name) const;

  // A tensor with no gradient packs zeros, and a frozen one takes none.
  at::Tensor pack(bool gradients) const;
  void unpack(const at::Tensor& flat, bool gradients) const;

  // Leaves the tensors' own gradients alone.
  NamedCells gradients_of(const at::Tensor& loss) const;
  // Stores the values of `source`, which has the same names.
  void assign(const NamedCells& source) const;

 private:
  at::TensorOptions flat_options() const;

  NamedCells leaves_;
  std::unordered_map<std::string, size_t> positions_;
};

}  // namespace ftorch
