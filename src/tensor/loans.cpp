#include "tensor/loans.hpp"

#include "tensor/storage.hpp"

namespace ftorch {

at::Tensor Loans::borrow(const HostArray& array, at::Device device) {
  // A later copy of a section's storage would include its gaps.
  if (!array.is_dense() || array.is_read_only() || device != array.location())
    return array.read(device);
  at::Tensor alias = array.alias();
  lent_.push_back(alias.storage());
  return alias;
}

void Loans::recall() {
  for (const c10::Storage& storage : lent_) {
    if (storage.use_count() == 1 || storage.nbytes() == 0) continue;
    storage.set_data_ptr_noswap(copy_of(storage).set_data_ptr({}));
  }
}

}  // namespace ftorch
