#include "tree/changes.hpp"

#include <ATen/MemoryOverlap.h>
#include <ATen/ops/empty_like.h>
#include <c10/core/GradMode.h>

namespace ftorch {

at::Tensor value_of(const Cell& cell) {
  const c10::AutoGradMode no_grad(false);
  return Loans::during([&](Loans& loans) { return cell.read(loans).detach(); });
}

void Changes::set_value(Cell& cell, at::Tensor value) {
  const at::Tensor& variable = cell.variable();
  // A held cell is stored into in place.
  const auto hold = variable.is_leaf() ? std::make_shared<Parameter>(share(cell)) : nullptr;
  FTORCH_REQUIRE(!hold || at::has_internal_overlap(variable) != at::MemOverlap::Yes,
                 "a tensor with overlapping elements cannot be set: shape ", variable.sizes(),
                 ", strides ", variable.strides());
  add([&cell, hold, prepared = cell.prepare_store(value, /*is_new=*/false)] {
    cell.commit_store(prepared);
  });
}

void Changes::set_gradient(Cell& cell, const at::Tensor& gradient) {
  if (!gradient.defined()) return add([&cell] { cell.clear_gradient(); });
  add([&cell, copy = at::empty_like(cell.variable()).copy_(gradient)] {
    cell.variable().mutable_grad() = copy;
  });
}

void Changes::commit() {
  for (const auto& change : std::exchange(changes_, {})) change();
}

}  // namespace ftorch
