// Makes autograd nodes, which are held by a shared_ptr or an intrusive_ptr, by libtorch's release.
#pragma once

#include <torch/csrc/autograd/function.h>

#include <memory>

namespace ftorch::graph {

using NodePointer = decltype(torch::autograd::Edge::function);

template <class Derived, class Pointer = NodePointer, class... Arguments>
Pointer make_node(Arguments&&... arguments) {
  if constexpr (std::is_same_v<Pointer, std::shared_ptr<torch::autograd::Node>>) {
    // deleteNode frees a long chain of nodes without recursion.
    return {new Derived(std::forward<Arguments>(arguments)...),
            [](Derived* node) { deleteNode(node); }};
  } else {
    return c10::make_intrusive<Derived>(std::forward<Arguments>(arguments)...);
  }
}

}  // namespace ftorch::graph
