!> The routines that the program below gives to the library.
module test_routines
  use, intrinsic :: iso_fortran_env, only: real64
  use ftorch, only: operator(*), operator(+), torch_call, torch_tensor
  use ftorch_math, only: sin, sum
  implicit none
  private
  public :: settings, row_sums, row_sums_adjoint, drift, loss_of_rate

  type :: settings
    real(real64) :: scale = 2, adjoint_scale = 2
    type(torch_tensor) :: rate
  end type settings

contains

  !> y(i) = scale*sum(x(i, :)**2)
  subroutine row_sums(io)
    type(torch_call), intent(inout) :: io
    real(real64), pointer :: x(:, :)
    x(1:io%inputs(1)%shape(1), 1:io%inputs(1)%shape(2)) => io%inputs(1)%values
    select type (given => io%context)
    type is (settings)
      if (given%scale < 0) io%error = "the scale is negative"
      io%outputs(1)%values = given%scale*sum(x**2, 2)
    end select
  end subroutine row_sums

  subroutine row_sums_adjoint(io)
    type(torch_call), intent(inout) :: io
    select type (given => io%context)
    type is (settings)
      if (given%scale < 0) io%error = "the scale is negative"
      io%inputs(1)%gradient = 2*given%adjoint_scale*io%inputs(1)%values &
                              *[spread(io%outputs(1)%gradient, 2, io%inputs(1)%shape(2))]
    end select
  end subroutine row_sums_adjoint

  subroutine drift(io)
    type(torch_call), intent(inout) :: io
    select type (given => io%context)
    type is (settings)
      io%state(1) = io%state(1) + 1d-3*sin(given%rate*io%state(1) + io%step)
    end select
  end subroutine drift

  subroutine loss_of_rate(io)
    type(torch_call), intent(inout) :: io
    select type (given => io%context)
    type is (settings)
      io%result = sum(sin(given%rate)*given%rate)
    end select
  end subroutine loss_of_rate

end module test_routines

!> What the table in expression_driver.fypp cannot show. Each case leaves no handle behind.
! allow(use-all)
program differentiable
  use, intrinsic :: iso_fortran_env, only: int64, real32, real64
  use ftorch
  use ftorch_math
  use test_routines, only: drift, loss_of_rate, row_sums, row_sums_adjoint, settings
  use test_support, only: chosen_case, expect, gradient, values
  implicit none
  real(real64), parameter :: pi = 4*atan(1d0), table(2, 3) = reshape([1, 2, 3, 4, 5, 6], [2, 3])
  character(len=300) :: message
  integer :: stat

  select case (chosen_case())
  case ("plain_data")
    call plain_data([1d0, 2d0, 3d0])
  case ("no_grad")
    call no_grad()
  case ("derivatives")
    call derivatives()
  case ("model_pair")
    call model_pair()
  case ("operation")
    call operation()
  case ("rollout")
    call rollout()
  case default
    call long_rollout()
  end select
  call expect(torch_live_handles() == 0, "no handle is left")

contains

  logical function near(found, expected)
    real(real64), intent(in) :: found(:), expected(:)
    near = size(found) == size(expected)
    if (near) near = all(abs(found - expected) <= 1d-12*maxval(abs(expected)))
  end function near

  subroutine plain_data(given)
    real(real64), intent(in) :: given(:)
    type :: particle
      real(real64) :: speed, mass
    end type particle
    real(real64) :: automatic(max(1, size(given)))
    type(particle) :: particles(3)
    type(torch_tensor) :: x, parts(2), loss
    automatic = sin(pi*given/2)
    particles%speed = 0
    particles%mass = given
    x = convert(automatic)
    call expect(all([size(parts), size(x)] == [2, 3]), "size tells arrays of tensors from tensors")
    call expect(near(values(x*particles%mass), automatic*given), "a component is an operand")
    call torch_loss_l1(loss, x, 0*x, torch_kSum, stat, message, weights=particles%mass)
    if (stat == 0) call expect(near(values(loss), [4d0]), "a component gives the weights")
    if (stat /= 0) call expect(index(message, "parentheses") > 0, "or is refused")
    call torch_tensor_aten(parts, "sort", x, stat=stat)
    call expect(near(values(parts(2)), [2d0, 1d0, 0d0]), "sort gives the positions too")
    call torch_tensor_aten(parts, "exp", (0d0, 1d0), stat=stat, errmsg=message)
    call expect(stat == torch_kBadArgument, "complex numbers are refused")
  end subroutine plain_data

  subroutine no_grad()
    type(torch_tensor) :: w, y
    type(torch_no_grad) :: outer
    call torch_tensor_ones(w, 1, [2_int64], torch_kFloat64, torch_kCPU, requires_grad=.true.)
    call outer%begin()
    call in_a_scope(w)
    y = 2*w
    call expect(.not. y%requires_grad(), "scopes nest")
    call outer%end()
    call in_a_scope(w)
    y = 2*w
    call expect(y%requires_grad(), "a scope ends with its variable")
  end subroutine no_grad

  subroutine in_a_scope(w)
    type(torch_tensor), intent(in) :: w
    type(torch_no_grad) :: scope
    type(torch_tensor) :: y
    call scope%begin()
    y = 2*w
    call expect(.not. y%requires_grad(), "no history is recorded")
  end subroutine in_a_scope

  subroutine derivatives()
    real(real64), target :: strains(2, 3)
    real(real32) :: tangents(1, 2, 3), too_small(5)
    type(torch_tensor) :: strain, stiffness, energy, both(2)
    strains = table
    call torch_tensor_from_array(strain, strains, torch_kCPU, requires_grad=.true.)
    call torch_tensor_ones(stiffness, 1, [1_int64], torch_kFloat64, torch_kCPU, &
                           requires_grad=.true.)
    energy = stiffness*sum(strain**2, 1, keepdim=.true.)
    call torch_tensor_jacobian(tangents, energy, strain, sample_dim=2)
    call expect(near([real(tangents, real64)], [2*table]), "the samples come last")
    call torch_tensor_grad(both, energy, [strain, stiffness])
    call expect(near(values(both(2)), [sum(table**2)]), "each input has its gradient")
    call torch_tensor_hvp(both, energy, [strain, stiffness], [strain, stiffness])
    call expect(near(values(both(1)), [4*table]), "the Hessian has mixed terms")
    too_small = 0
    call torch_tensor_jacobian(too_small, energy, strain, stat=stat, errmsg=message)
    call expect(index(message, "array has shape [5]") > 0, "the array must fit")
  end subroutine derivatives

  subroutine model_pair()
    real(real64), target :: x_array(3, 2)
    real(real64) :: y_array(2, 2), x_bar(3, 2)
    type(torch_model) :: net
    type(torch_tensor) :: x, y
    x_array = transpose(table)/6
    call torch_model_load(net, "mlp.pt")
    call torch_model_forward_array(net, x_array, y_array, reverse_dims=.true.)
    call torch_model_adjoint_array(net, x_array, 2*y_array, x_bar, reverse_dims=.true.)
    call torch_tensor_from_array(x, x_array, torch_kCPU, requires_grad=.true., permute_dims=[2, 1])
    call torch_model_forward(net, x, y, requires_grad=.true.)
    call torch_tensor_backward(sum(y**2))
    call expect(near([transpose(y_array)], values(y)), "forward agrees with tensors")
    call expect(near([transpose(x_bar)], gradient(x)), "the adjoint agrees with autograd")
  end subroutine model_pair

  subroutine operation()
    real(real64), target :: array(2, 3)
    type(settings), target :: context
    type(torch_operation) :: first, second
    type(torch_tensor) :: x, y
    real(real64) :: error
    array = table
    call torch_tensor_from_array(x, array, torch_kCPU, requires_grad=.true.)
    call torch_tensor_zeros(y, 1, [2_int64], torch_kFloat32, torch_kCPU)
    call torch_operation_create(first, row_sums, row_sums_adjoint, context)
    second = first
    call torch_delete(first)
    call torch_operation_forward(second, [x], [y])
    call torch_tensor_backward(sum(y*[1, 10]), retain_graph=.true.)
    call expect(near(values(y), 2*sum(table**2, 2)), "forward runs")
    call expect(near(gradient(x), [4*table*spread([1, 10], 2, 3)]), "the adjoint runs")
    call torch_operation_check(second, x, [y], error=error)
    call expect(error < 1d-8, "a right adjoint passes")

    context%adjoint_scale = 2.5d0
    call torch_operation_check(second, table, [y], error=error, stat=stat)
    call expect(stat == torch_kBadArgument .and. abs(error - 0.2d0) < 1d-6, "a wrong one fails")
    context%scale = -1
    call torch_operation_forward(second, x, y, stat, message)
    call expect(message == "torch_operation_forward: the forward routine failed: the scale is " &
                //"negative", "an error comes back from forward")
    call torch_tensor_backward(sum(y), stat=stat, errmsg=message)
    call expect(index(message, "the adjoint routine failed: the scale") > 0, "and from backward")
  end subroutine operation

  subroutine rollout()
    type(settings), target :: context
    type(torch_tensor) :: u, plain, slopes(2)
    real(real64) :: error
    integer :: step
    context%rate = convert(table)
    call torch_tensor_set_requires_grad(context%rate, .true.)
    u = convert(table/7)
    plain = u
    call torch_rollout([u], drift, 30, context)
    do step = 1, 30
      plain = plain + 1d-3*sin(context%rate*plain + step)
    end do
    call torch_tensor_grad(slopes(1), u**2, context%rate)
    call torch_tensor_grad(slopes(2), plain**2, context%rate)
    call expect(near(values(u), values(plain)), "the state agrees with a plain loop")
    call expect(near(values(slopes(1)), values(slopes(2))), "and so does the gradient")
    call torch_check_gradient(loss_of_rate, [context%rate], context, error=error)
    call expect(error < 1d-8, "autograd agrees with finite differences")
  end subroutine rollout

  !> For pytest to measure the memory. The argument is the number of steps, then the segment length.
  subroutine long_rollout()
    type(settings), target :: context
    type(torch_tensor) :: u
    integer :: steps, length
    message = chosen_case()
    read (message, *) steps, length
    call torch_set_num_threads(1)
    call torch_tensor_ones(context%rate, 1, [4000_int64], torch_kFloat64, torch_kCPU, &
                           requires_grad=.true.)
    u = detach(context%rate)
    if (length == 0) call torch_rollout([u], drift, steps, context)
    if (length > 0) call torch_rollout([u], drift, steps, context, segment_length=length)
    call torch_tensor_backward(sum(u))
  end subroutine long_rollout

end program differentiable
