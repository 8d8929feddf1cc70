!> Built with OpenMP and with floating-point traps, as a simulation's debug build is.
! allow(use-all)
program threads
  use, intrinsic :: ieee_exceptions, only: ieee_divide_by_zero, ieee_get_flag, &
                                           ieee_get_halting_mode
  use, intrinsic :: iso_fortran_env, only: real64
  use ftorch
  use test_support, only: expect, matrix, reference
  implicit none
  real(real64), allocatable, target :: zeros(:), quotients(:)
  real(real64) :: worst
  type(torch_tensor) :: zero, quotient
  type(torch_model) :: net
  logical :: traps_are_on, flag_is_raised
  integer :: i

  ! The program's own workers exist first, with traps on, and libtorch reuses them.
  call torch_set_num_threads(2)
  call check_traps()
  allocate (zeros(1000000), quotients(1000000), source=0.0_real64)
  call torch_tensor_from_array(zero, zeros, torch_kCPU)
  call torch_tensor_from_array(quotient, quotients, torch_kCPU)
  quotient = zero**0/zero
  call expect(all(quotients > huge(worst)), "1/0 is infinite in every thread")
  call check_traps()
  call ieee_get_flag(ieee_divide_by_zero, flag_is_raised)
  call expect(.not. flag_is_raised, "libtorch's exceptions leave no flag")

  call torch_model_load(net, "mlp.pt")
  worst = 0
  !$omp parallel do num_threads(4) reduction(max:worst)
  do i = 1, 400
    worst = max(worst, inference_error())
  end do
  call expect(worst < 1d-13, "threads share a model for inference")
  call expect(torch_live_handles() == 3, "threads leave no handles")

contains

  subroutine check_traps()
    logical :: in_this_thread
    traps_are_on = .true.
    !$omp parallel num_threads(2) private(in_this_thread) reduction(.and.:traps_are_on)
    call ieee_get_halting_mode(ieee_divide_by_zero, in_this_thread)
    traps_are_on = in_this_thread
    !$omp end parallel
    call expect(traps_are_on, "every thread keeps its traps")
  end subroutine check_traps

  real(real64) function inference_error()
    real(real64), target :: input(4, 3), output(4, 2)
    real(real64) :: expected(8)
    type(torch_tensor) :: x, y
    !$omp critical
    input = matrix("mlp_input", 4, 3)
    expected = reference("mlp_output")
    !$omp end critical
    call torch_tensor_from_array(x, input, torch_kCPU)
    call torch_tensor_from_array(y, output, torch_kCPU)
    call torch_model_forward(net, [x], [y])
    inference_error = maxval(abs([output] - expected))
  end function inference_error

end program threads
