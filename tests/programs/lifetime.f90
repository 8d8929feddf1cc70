!> Every way that Fortran copies, moves and drops a handle gives the right value and leaks nothing.
!> A plain program, so that it also runs with compilers that have no pFUnit.
! allow(use-all)
module lifetime_cases
  use, intrinsic :: iso_fortran_env, only: real64
  use ftorch
  use test_support, only: constant, expect, gradient, values
  implicit none
  public

  type :: state
    type(torch_tensor) :: field, unused
    integer :: step = 0
  end type state

  type :: trainer
    type(state) :: states(2)
    type(torch_model) :: net
    type(torch_optim) :: optimizer
  end type trainer

contains

  logical function holds(tensors, numbers)
    type(torch_tensor), intent(in) :: tensors(:)
    integer, intent(in) :: numbers(:)
    integer :: i
    holds = all([(tensors(i)%item(), i=1, size(tensors))] == numbers)
  end function holds

  type(torch_tensor) function squared(x)
    type(torch_tensor), intent(in) :: x
    squared = x*x
  end function squared

  type(state) function advanced(now)
    type(state), intent(in) :: now
    advanced%field = now%field + now%field
    advanced%step = now%step + 1
  end function advanced

  subroutine reset(tensor)
    type(torch_tensor), intent(out) :: tensor
    tensor = constant(9)
  end subroutine reset

  subroutine copy_state(to, from)
    type(state), intent(inout) :: to
    type(state), intent(in) :: from
    to = from
  end subroutine copy_state

  subroutine use_twice(argument)
    type(torch_tensor), intent(in) :: argument
    type(torch_tensor) :: first, second
    call expect(holds([argument], [5]), "a temporary argument in a constructor")
    first = argument
    second = argument
    call first%zero()
    call expect(holds([first, second, argument], [0, 5, 5]), "a temporary argument lasts the call")
  end subroutine use_twice

  subroutine expressions()
    type(torch_tensor) :: a, b, c
    a = constant(2)
    b = constant(3)
    c = -(a*b + squared(a + b))/a**0
    c = c + a
    c = c
    call expect(holds([c], [-29]), "nested expressions")
    call use_twice(a + b)
    call reset(c)
    call expect(holds([c], [9]), "intent(out)")
  end subroutine expressions

  subroutine constructors()
    type(torch_tensor) :: a, b, pair(2)
    integer :: i
    a = constant(2)
    b = constant(3)
    do i = 1, 100
      call expect(holds([a + b, a], [5, 2]), "a temporary in an array constructor")
    end do
    pair = [a*b, b]
    pair = [pair(2), pair(1)]
    call expect(holds([pair, a, b], [3, 6, 2, 3]), "a swap through a constructor")
    pair = [a + a, pair(1)]
    call expect(holds(pair, [4, 3]), "a shift through a constructor")
  end subroutine constructors

  subroutine overlapping_sections()
    real(real64), target :: arrays(1, 3)
    type(torch_tensor) :: history(3), bound(3)
    integer :: i
    arrays(1, :) = [1, 2, 3]
    do i = 1, 3
      call torch_tensor_from_array(bound(i), arrays(:, i), torch_kCPU)
    end do
    bound = bound(3:1:-1)
    call expect(all(arrays(1, :) == [3, 2, 1]), "a reversal fills the bound arrays")
    bound = bound(3:1:-1)
    call expect(holds(bound, [1, 2, 3]), "a second reversal")
    bound = [bound(2), bound(3), bound(1)]
    call expect(all(arrays(1, :) == [2, 3, 1]), "a rotation through a constructor")
    do i = 1, 5
      history(2:3) = history(1:2)
      history(1) = constant(i)
    end do
    call expect(holds(history, [5, 4, 3]), "a shifted history that starts unconstructed")
  end subroutine overlapping_sections

  subroutine allocatables()
    type(torch_tensor) :: a
    type(torch_tensor), allocatable :: copy, many(:), moved(:)
    a = constant(2)
    allocate (copy, source=a)
    call expect(holds([copy], [2]), "source= reads the value")
    copy = constant(7)
    call expect(holds([a, copy], [2, 7]), "assigning to a source= copy leaves the original")
    allocate (many(3))
    many = a
    call move_alloc(many, moved)
    deallocate (copy)
    call expect(holds(moved, [2, 2, 2]), "move_alloc")
  end subroutine allocatables

  subroutine derived_types()
    type(state) :: now, old, saved(3)
    integer :: i
    now%field = constant(1)
    do i = 1, 3
      old = now
      call copy_state(saved(i), now)
      now = advanced(now)
    end do
    call expect(holds([now%field, old%field], [8, 4]), "copies are independent")
    call expect(holds([saved(1)%field, saved(3)%field], [1, 4]), "copies outlive the copier")
    call expect(now%step == 3, "other components are copied")
  end subroutine derived_types

  subroutine bound_components()
    real(real64), target :: old_array(2), now_array(2)
    type(state) :: now, old
    integer :: i
    call torch_tensor_from_array(old%field, old_array, torch_kCPU)
    call torch_tensor_from_array(now%field, now_array, torch_kCPU)
    do i = 1, 3
      now_array = [i, -i]
      old = now
      now_array = 0
      call expect(all(old_array == [i, -i]), "copying a type fills its bound arrays")
    end do
  end subroutine bound_components

  subroutine shared_objects()
    type(trainer) :: original, copy
    type(torch_model) :: members(2)
    type(torch_tensor) :: weights(4)
    call torch_model_load(original%net, "mlp.pt")
    call torch_optim_SGD(original%optimizer, original%net)
    original%states(2)%field = constant(4)
    copy = original
    call original%net%train()
    call torch_delete(original%net)
    call torch_delete(original%optimizer)
    call expect(copy%net%is_training(), "a copied model is shared, and outlives the original")
    call copy%optimizer%step()
    call expect(holds([copy%states(2)%field], [4]), "nested types")
    members(1) = copy%net
    call torch_model_load(members(2), "mlp.pt")
    members = members(2:1:-1)
    call expect(members(2)%is_training() .neqv. members(1)%is_training(), "swapped models")
    call torch_model_parameters(members(1), weights)
    call torch_delete(members)
    call expect(size(values(weights(1))) == 15, "weights outlive their model")
  end subroutine shared_objects

  subroutine deletes()
    use, intrinsic :: iso_c_binding, only: c_associated
    real(real64), target :: array(1)
    type(torch_tensor) :: never, w, loss, grid(2, 2)
    type(torch_optim) :: optimizer
    call torch_delete(never)
    grid = constant(1)
    call torch_delete(grid)
    call torch_delete(grid)
    call expect(.not. c_associated(grid(2, 2)%p), "p is null after a delete")
    array = 3
    call torch_tensor_from_array(w, array, torch_kCPU)
    call torch_tensor_from_array(w, array, torch_kCPU, requires_grad=.true.)
    call expect(c_associated(w%p), "p is associated while constructed")
    call torch_optim_SGD(optimizer, [w], learning_rate=0.25d0)
    loss = w*w
    call torch_delete(w)
    call torch_tensor_backward(loss)
    call optimizer%step()
    call expect(array(1) == 3 - 0.25d0*2*3, "an optimizer keeps its parameter alive")
  end subroutine deletes

  subroutine freed_array()
    real(real64), allocatable, target :: input(:), weights(:)
    type(torch_tensor) :: x, w, y, total
    allocate (input(100000), source=3.0_real64)
    allocate (weights(100000), source=2.0_real64)
    call torch_tensor_from_array(x, input, torch_kCPU)
    call torch_tensor_from_array(w, weights, torch_kCPU, requires_grad=.true.)
    y = x*w*w
    call torch_tensor_sum(total, y)
    deallocate (input, weights)  ! large enough to be unmapped
    call torch_tensor_backward(total)
    call expect(all(gradient(w) == 2*3*2), "backward after the arrays are freed")
  end subroutine freed_array

end module lifetime_cases

! allow(procedure-not-in-module)
subroutine with_an_only_list()
  use ftorch, only: torch_tensor
  use lifetime_cases, only: holds
  use test_support, only: constant, expect
  implicit none
  type(torch_tensor) :: z(2), copy
  z(1) = constant(1)
  z(2) = constant(2)
  copy = z(1)
  z = z(2:1:-1)
  call expect(holds([z, copy], [2, 1, 1]), "assignment needs no import")
end subroutine with_an_only_list

program lifetime
  use ftorch, only: torch_live_handles
  use lifetime_cases, only: allocatables, bound_components, constructors, deletes, derived_types, &
                            expressions, freed_array, overlapping_sections, shared_objects
  use test_support, only: chosen_case, expect
  implicit none
  interface
    subroutine with_an_only_list()
      implicit none
    end subroutine with_an_only_list
  end interface
  integer :: repeat

  do repeat = 1, 3
    select case (chosen_case())
    case ("expressions")
      call expressions()
    case ("constructors")
      call constructors()
    case ("overlapping_sections")
      call overlapping_sections()
    case ("allocatables")
      call allocatables()
    case ("derived_types")
      call derived_types()
    case ("bound_components")
      call bound_components()
    case ("shared_objects")
      call shared_objects()
    case ("deletes")
      call deletes()
    case ("freed_array")
      call freed_array()
    case ("with_an_only_list")
      call with_an_only_list()
    case default
      error stop "unknown case"
    end select
    call expect(torch_live_handles() == 0, "no handle is left")
  end do
end program lifetime
