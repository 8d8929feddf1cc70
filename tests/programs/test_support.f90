!> Shared by the Fortran tests, which run in the folder that tests/python/references.py wrote.
module test_support
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use ftorch, only: torch_kCPU, torch_kFloat64, torch_tensor, torch_tensor_from_array, &
                    torch_tensor_get_gradient, torch_tensor_to_array, torch_tensor_zeros
  implicit none
  private
  public :: reference, matrix, values, gradient, constant, expect, chosen_case

contains

  !> PyTorch's values, in Fortran's element order.
  function reference(name) result(flat)
    character(len=*), intent(in) :: name
    real(real64), allocatable :: flat(:)
    integer :: unit, bytes
    open (newunit=unit, file=name//".bin", access="stream", status="old", action="read")
    inquire (unit, size=bytes)
    allocate (flat(bytes/8))
    read (unit) flat
    close (unit)
  end function reference

  function matrix(name, rows, columns)
    character(len=*), intent(in) :: name
    integer, intent(in) :: rows, columns
    real(real64) :: matrix(rows, columns)
    matrix = reshape(reference(name), [rows, columns])
  end function matrix

  !> The elements, in Fortran's order, of a tensor with at most two dimensions longer than 1.
  function values(tensor) result(flat)
    type(torch_tensor), intent(in) :: tensor
    real(real64), allocatable :: flat(:)
    real(real64), allocatable :: grid(:, :)
    integer(int64) :: extents(2)
    extents = reshape(pack(tensor%shape(), tensor%shape() /= 1), [2], pad=[1_int64])
    allocate (grid(extents(1), extents(2)))
    call torch_tensor_to_array(tensor, grid)
    flat = [grid]
  end function values

  function gradient(tensor) result(flat)
    type(torch_tensor), intent(in) :: tensor
    real(real64), allocatable :: flat(:)
    type(torch_tensor) :: found
    call torch_tensor_get_gradient(found, tensor)
    flat = values(found)
  end function gradient

  !> A tensor of one element, bound to no array.
  type(torch_tensor) function constant(value)
    integer, intent(in) :: value
    real(real64), target :: element(1)
    type(torch_tensor) :: bound
    element = value
    call torch_tensor_from_array(bound, element, torch_kCPU)
    call torch_tensor_zeros(constant, 1, [1_int64], torch_kFloat64, torch_kCPU)
    constant = bound
  end function constant

  subroutine expect(condition, what)
    logical, intent(in) :: condition
    character(len=*), intent(in) :: what
    if (condition) return
    print "(2a)", "expected: ", what
    error stop 2
  end subroutine expect

  function chosen_case() result(name)
    character(len=40) :: name
    call get_command_argument(1, name)
  end function chosen_case

end module test_support
