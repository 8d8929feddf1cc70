// Operations along dimensions.
#include <ATen/Dispatch.h>
#include <ATen/ExpandUtils.h>
#include <ATen/ops/linalg_vector_norm.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "operations/formulas.hpp"
#include "tensor/describe.hpp"

namespace ftorch {
namespace {

// The arguments of a reduction, which has `mask` unless it has something else in that place.
struct Reduced {
  Reduced(Operands& in, bool takes_mask, size_t keepdim_position = 3)
      : x(in(0, "operand").tensor()), keepdim(in(keepdim_position, "keepdim").flag_or(false)) {
    const Operand dim = in(1, "dim");
    // Fortran also has sum(array, mask).
    const bool mask_is_second = takes_mask && dim.is_logical();
    if (dim.is_given() && !mask_is_second) {
      dims = dim.dims(x.dim());
      FTORCH_REQUIRE(!dims.empty(), "dim is an empty list");
    } else {
      dims.resize(x.dim());
      std::iota(dims.begin(), dims.end(), 0);
    }
    const Operand given = in(mask_is_second ? 1 : 2, "mask");
    if (!takes_mask || !given.is_given()) return;
    const at::Tensor chosen = given.mask();
    FTORCH_REQUIRE(at::is_expandable_to(chosen.sizes(), x.sizes()), "the mask has shape ",
                   chosen.sizes(), ", but the tensor has shape ", x.sizes());
    mask = chosen.expand_as(x);
  }

  // With `neutral` in place of what the mask leaves out.
  at::Tensor filled(const at::Scalar& neutral) const {
    return mask.defined() ? x.masked_fill(mask.logical_not(), neutral) : x;
  }
  at::Tensor sum(const at::Tensor& terms) const {
    return std::ssize(dims) == terms.dim() && !keepdim ? terms.sum() : terms.sum(dims, keepdim);
  }

  at::Tensor x, mask;
  Extents dims;
  bool keepdim;
};

at::Tensor mean(Reduced of) {
  of.x = as_real(of.x);
  if (of.mask.defined()) return of.sum(of.filled(0)).div(of.sum(of.mask));
  return std::ssize(of.dims) == of.x.dim() && !of.keepdim ? of.x.mean()
                                                          : of.x.mean(of.dims, of.keepdim);
}

// By halves, because the gradient of ATen's product branches on zeros, which no replay can do.
at::Tensor product(const Reduced& of) {
  at::Tensor x = of.filled(1);
  if (x.numel() == 0) return of.sum(x).add(1);
  if (!x.is_floating_point()) x = x.to(at::kLong);
  for (const int64_t dim : of.dims) {
    at::Tensor left_over;
    for (int64_t count = x.size(dim); count > 1; count /= 2) {
      if (count % 2 == 1) {
        const at::Tensor last = x.narrow(dim, count - 1, 1);
        left_over = left_over.defined() ? left_over.mul(last) : last;
      }
      x = x.narrow(dim, 0, count / 2).mul(x.narrow(dim, count / 2, count / 2));
    }
    if (left_over.defined()) x = x.mul(left_over);
  }
  return of.keepdim ? x : x.squeeze(of.dims);
}

// Of no elements, it is the most distant number of the kind, as in Fortran.
at::Tensor extreme(const Reduced& of, bool largest) {
  at::Scalar none;
  AT_DISPATCH_ALL_TYPES_AND2(at::kHalf, at::kBFloat16, of.x.scalar_type(), "maxval or minval", [&] {
    using Limits = std::numeric_limits<scalar_t>;
    none = largest ? Limits::lowest() : Limits::max();
  });
  if (of.x.numel() == 0) return of.sum(of.x).to(of.x.scalar_type()).add(none);
  const at::Tensor x = of.filled(none);
  return largest ? x.amax(of.dims, of.keepdim) : x.amin(of.dims, of.keepdim);
}

at::Tensor variance(const Reduced& of, double correction) {
  int64_t count = 1;
  for (const int64_t dim : of.dims) count *= of.x.size(dim);
  FTORCH_REQUIRE(count > correction, "the variance of ", counted(count, "element"),
                 " is undefined with a correction of ", correction);
  return as_real(of.x).var(at::IntArrayRef(of.dims), at::Scalar(correction), of.keepdim);
}

}  // namespace

at::Tensor reduction(int32_t operation, Operands& in) {
  switch (operation) {
    case FTORCH_UNARY_SUM: {
      const Reduced of(in, true);
      return of.sum(of.filled(0));
    }
    case FTORCH_UNARY_MEAN:
      return mean({in, true});
    case FTORCH_UNARY_PRODUCT:
      return product({in, true});
    case FTORCH_UNARY_MAXVAL:
    case FTORCH_UNARY_MINVAL:
      return extreme({in, true}, operation == FTORCH_UNARY_MAXVAL);
    case FTORCH_UNARY_NORM2: {
      const Reduced of(in, false, 2);
      return at::linalg_vector_norm(as_real(of.x), 2, at::IntArrayRef(of.dims), of.keepdim);
    }
    case FTORCH_UNARY_VAR:
      return variance({in, false}, in(2, "correction").real_or(1));
    case FTORCH_UNARY_CUMSUM:
    case FTORCH_UNARY_SOFTMAX:
    case FTORCH_UNARY_LOG_SOFTMAX: {
      const at::Tensor x = in(0, "operand").tensor();
      const Operand given = in(1, "dim");
      FTORCH_REQUIRE(given.is_given() || x.dim() == 1, "dim must be given for the shape ",
                     x.sizes());
      const int64_t dim = given.dim_or_first(x.dim());
      if (operation == FTORCH_UNARY_CUMSUM) return x.cumsum(dim);
      return operation == FTORCH_UNARY_SOFTMAX ? as_real(x).softmax(dim)
                                               : as_real(x).log_softmax(dim);
    }
  }
  return {};
}

}  // namespace ftorch
