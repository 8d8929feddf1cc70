// Lends bound arrays to libtorch for one call. Whatever still refers to one afterwards (a value
// saved for backward, a view in the result, a model's state) gets a private copy. So nothing is
// copied that need not be, and the caller may then refill or free the array.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

#include "tensor/host_array.hpp"

namespace ftorch {

class Loans {
 public:
  // Runs compute(loans) and returns its result, which then refers to no bound array.
  template <class Compute>
  static auto during(Compute&& compute) {
    Loans loans;
    auto result = [&] {
      try {
        return compute(loans);
      } catch (...) {
        loans.recall();
        throw;
      }
    }();
    loans.recall();
    return result;
  }

  at::Tensor borrow(const HostArray& array, at::Device device);

 private:
  Loans() = default;
  void recall();

  c10::SmallVector<c10::Storage, 4> lent_;
};

}  // namespace ftorch
