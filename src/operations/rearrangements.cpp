// Operations that choose or move elements.
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <c10/util/accumulate.h>

#include <algorithm>
#include <numeric>

#include "operations/formulas.hpp"
#include "tensor/describe.hpp"

namespace ftorch {
namespace {

bool same_but_for_dim(at::IntArrayRef left, at::IntArrayRef right, int64_t dim) {
  if (left.size() != right.size()) return false;
  for (int64_t i = 0; i < std::ssize(left); ++i) {
    if (i != dim && left[i] != right[i]) return false;
  }
  return true;
}

void require_subscript(int64_t subscript, int64_t extent, int64_t base) {
  FTORCH_REQUIRE(subscript >= base && subscript - base < extent, "the subscript ", subscript,
                 " is outside the bounds ", base, " to ", extent - 1 + base);
}

at::Tensor select(const at::Tensor& x, int64_t dim, int64_t subscript, int64_t base) {
  require_subscript(subscript, x.size(dim), base);
  return x.select(dim, subscript - base);
}

at::Tensor integer_tensor(const Operand& operand) {
  const at::Tensor given = operand.tensor();
  FTORCH_REQUIRE(
      at::isIntegralType(given.scalar_type(), /*includeBool=*/false) || given.numel() == 0,
      operand.name(), " must hold integers, not ", describe(given.scalar_type()));
  return given.to(at::kLong);
}

// 0-based.
at::Tensor subscripts(const Operand& index, int64_t extent, int64_t base) {
  const at::Tensor given = integer_tensor(index);
  check_extremes(given, [=](const at::Scalar& lowest, const at::Scalar& highest) {
    require_subscript(lowest.toLong(), extent, base);
    require_subscript(highest.toLong(), extent, base);
  });
  return base == 0 ? given : given.sub(base);
}

Extents permutation(const Operand& given, int64_t rank) {
  const Extents dims = given.dims(rank);
  FTORCH_REQUIRE(std::ssize(dims) == rank, given.name(), " lists ",
                 counted(dims.size(), "dimension"), ", but there are ", rank);
  return dims;
}

at::Tensor transpose(const at::Tensor& x, Operands& in) {
  const Operand first = in(1, "dim1"), second = in(2, "dim2");
  if (first.is_given() || second.is_given()) {
    return x.transpose(first.dim(x.dim()), second.dim(x.dim()));
  }
  FTORCH_REQUIRE(x.dim() == 2, "the shape ", x.sizes(), " is not a matrix's; give dim1 and dim2");
  return x.t();
}

at::Tensor reshape(const at::Tensor& x, Operands& in) {
  const Extents shape = in(1, "shape").integers();
  const int64_t wanted = c10::multiply_integers(checked_shape(shape));
  const Operand pad = in(2, "pad"), given_order = in(3, "order");
  at::Tensor elements = reverse_dims(x);
  if (wanted < x.numel()) elements = elements.flatten().narrow(0, 0, wanted);
  if (wanted > x.numel()) {
    const at::Tensor padding = pad.is_given() ? reverse_dims(pad.tensor()).flatten() : at::Tensor();
    FTORCH_REQUIRE(padding.defined() && padding.numel() > 0, "the shape ", at::IntArrayRef(shape),
                   " needs ", wanted, " elements, but the source has ", x.numel(),
                   " and there is no pad");
    const at::Tensor copies =
        padding.to(x.options()).repeat((wanted - x.numel()) / padding.numel() + 1);
    elements = at::cat({elements.flatten(), copies}).narrow(0, 0, wanted);
  }
  // Filled with the dimensions from slowest to fastest, which are then put in their places.
  const int64_t rank = std::ssize(shape);
  Extents order(rank), slowest_first(rank), places(rank);
  std::iota(order.begin(), order.end(), 0);
  if (given_order.is_given()) order = permutation(given_order, rank);
  for (int64_t i = 0; i < rank; ++i) {
    slowest_first[rank - 1 - i] = shape[order[i]];
    places[order[i]] = rank - 1 - i;
  }
  return elements.reshape(slowest_first).permute(places);
}

at::Tensor spread(const at::Tensor& x, Operands& in) {
  const int64_t dim = in(1, "dim").dim(x.dim() + 1);
  Extents shape(x.sizes().begin(), x.sizes().end());
  shape.insert(shape.begin() + dim, std::max<int64_t>(in(2, "ncopies").integer(), 0));
  return x.unsqueeze(dim).expand(checked_shape(shape));
}

at::Tensor cshift(const at::Tensor& x, Operands& in) {
  const int64_t dim = in(2, "dim").dim_or_first(x.dim());
  const int64_t extent = x.size(dim);
  const Operand shift = in(1, "shift");
  if (x.numel() == 0) return x;
  if (shift.is_number()) {
    // As slices, which plans run directly.
    const int64_t cut = (shift.integer() % extent + extent) % extent;
    return at::cat({x.slice(dim, cut), x.slice(dim, 0, cut)}, dim);
  }
  const at::Tensor rows = x.movedim(dim, -1), shifts = integer_tensor(shift);
  const auto others = rows.sizes().slice(0, x.dim() - 1);
  FTORCH_REQUIRE(shifts.dim() == 0 || shifts.sizes() == others,
                 "shift must be a number or have shape ", others, ", not ", shifts.sizes());
  const at::Tensor sources = at::arange(extent, shifts.options()).add(shifts.unsqueeze(-1));
  return rows.gather(-1, sources.remainder(extent).expand_as(rows)).movedim(-1, dim);
}

at::Tensor element(at::Tensor x, Operands& in) {
  const Extents given = in(1, "subscripts").integers();
  FTORCH_REQUIRE(std::ssize(given) == x.dim(), "the shape ", x.sizes(), " needs ",
                 counted(x.dim(), "subscript"), ", not ", given.size());
  for (const int64_t subscript : given) x = select(x, 0, subscript, in.base());
  return x;
}

at::Tensor section(const at::Tensor& x, Operands& in) {
  const int64_t dim = in(1, "dim").dim(x.dim());
  const int64_t base = in.base(), top = x.size(dim) - 1 + base;
  const auto integer_or = [&](size_t position, const char* name, int64_t fallback) -> __int128_t {
    const Operand given = in(position, name);
    return given.is_given() ? given.integer() : fallback;
  };
  const auto stride = integer_or(4, "stride", 1);
  FTORCH_REQUIRE(stride != 0, "stride must not be 0");
  const auto first = integer_or(2, "first", stride > 0 ? base : top);
  const auto count = (integer_or(3, "last", stride > 0 ? top : base) - first + stride) / stride;
  if (count <= 0) return x.narrow(dim, 0, 0);
  const auto [low, high] = std::minmax<int64_t>(
      {static_cast<int64_t>(first), static_cast<int64_t>(first + (count - 1) * stride)});
  require_subscript(low, x.size(dim), base);
  require_subscript(high, x.size(dim), base);
  const int64_t step = count == 1 ? 1 : std::abs(static_cast<int64_t>(stride));
  const at::Tensor rising = x.slice(dim, low - base, high - base + 1, step);
  return stride > 0 ? rising : rising.flip(dim);
}

at::Tensor take(const at::Tensor& x, Operands& in) {
  const int64_t dim = in(1, "dim").dim(x.dim());
  const Operand index = in(2, "index");
  if (index.is_number()) return select(x, dim, index.integer(), in.base());
  const at::Tensor chosen = subscripts(index, x.size(dim), in.base());
  FTORCH_REQUIRE(chosen.dim() <= 1, "index must be a number or a vector, but has shape ",
                 chosen.sizes());
  const at::Tensor taken = x.index_select(dim, chosen);
  return chosen.dim() == 0 ? taken.squeeze(dim) : taken;
}

// An index that lacks the dimension takes one element along it, and so does the result.
at::Tensor gather(const at::Tensor& x, Operands& in) {
  const int64_t dim = in(1, "dim").dim(x.dim());
  const at::Tensor given = subscripts(in(2, "index"), x.size(dim), in.base());
  const bool lacks_dim = given.dim() == x.dim() - 1;
  const at::Tensor index = lacks_dim ? given.unsqueeze(dim) : given;
  FTORCH_REQUIRE(same_but_for_dim(index.sizes(), x.sizes(), dim), "index has shape ", given.sizes(),
                 ", which apart from dim must be the tensor's, ", x.sizes());
  return lacks_dim ? x.gather(dim, index).squeeze(dim) : x.gather(dim, index);
}

at::Tensor join(Operands& in, bool along_new_dim) {
  const auto parts = in(0, "tensors").tensors();
  FTORCH_REQUIRE(!parts.empty(), "there are no tensors to join");
  const int64_t dim = in(1, "dim").dim_or_first(parts[0].dim() + along_new_dim);
  for (size_t i = 1; i < parts.size(); ++i) {
    FTORCH_REQUIRE(same_but_for_dim(parts[i].sizes(), parts[0].sizes(), along_new_dim ? -1 : dim),
                   "the ", ordinal(i), " tensor has shape ", parts[i].sizes(),
                   ", but the 1st has shape ", parts[0].sizes());
  }
  return along_new_dim ? at::stack(parts, dim) : at::cat(parts, dim);
}

}  // namespace

at::Tensor rearrangement(int32_t operation, Operands& in) {
  const auto x = [&] { return in(0, "operand").tensor(); };
  switch (operation) {
    case FTORCH_UNARY_PERMUTE: {
      const at::Tensor array = x();
      return array.permute(permutation(in(1, "dims"), array.dim()));
    }
    case FTORCH_UNARY_TRANSPOSE:
      return transpose(x(), in);
    case FTORCH_UNARY_RESHAPE:
      return reshape(x(), in);
    case FTORCH_UNARY_SPREAD:
      return spread(x(), in);
    case FTORCH_UNARY_CSHIFT:
      return cshift(x(), in);
    case FTORCH_UNARY_ELEMENT:
      return element(x(), in);
    case FTORCH_UNARY_SECTION:
      return section(x(), in);
    case FTORCH_UNARY_TAKE:
      return take(x(), in);
    case FTORCH_UNARY_GATHER:
      return gather(x(), in);
    case FTORCH_MAKE_CONCATENATE:
    case FTORCH_MAKE_STACK:
      return join(in, operation == FTORCH_MAKE_STACK);
  }
  return {};
}

}  // namespace ftorch
