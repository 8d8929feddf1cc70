!> Arguments: threads, algorithm, bits, tensors, elements, and 0 for gradients that turn to zero.
program time_optimizer
  use, intrinsic :: iso_fortran_env, only: int64
  use ftorch, only: assignment(=), torch_kCPU, torch_kFloat32, torch_kFloat64, torch_optim, &
                    torch_set_num_threads, torch_tensor, torch_tensor_backward, torch_tensor_ones
  use ftorch, only: torch_optim_Adadelta, torch_optim_Adagrad, torch_optim_Adam, &
                    torch_optim_Adamax, torch_optim_AdamW, torch_optim_ASGD, torch_optim_NAdam, &
                    torch_optim_RAdam, torch_optim_RMSprop, torch_optim_Rprop, torch_optim_SGD
  use timing, only: number, stopwatch, word
  implicit none
  type(torch_tensor), allocatable :: weights(:)
  type(torch_tensor) :: gradient
  type(torch_optim) :: optimizer
  type(stopwatch) :: watch
  integer(int64) :: extents(1)
  integer :: dtype, i

  call torch_set_num_threads(number(1))
  dtype = merge(torch_kFloat32, torch_kFloat64, number(3) == 32)
  extents = number(5)
  allocate (weights(number(4)))
  do i = 1, size(weights)
    call torch_tensor_ones(weights(i), 1, extents, dtype, torch_kCPU, requires_grad=.true.)
  end do
  if (word(2) == "Adam") call torch_optim_Adam(optimizer, weights)
  if (word(2) == "AdamW") call torch_optim_AdamW(optimizer, weights)
  if (word(2) == "Adagrad") call torch_optim_Adagrad(optimizer, weights)
  if (word(2) == "RMSprop") call torch_optim_RMSprop(optimizer, weights)
  if (word(2) == "Adadelta") call torch_optim_Adadelta(optimizer, weights)
  if (word(2) == "Adamax") call torch_optim_Adamax(optimizer, weights)
  if (word(2) == "NAdam") call torch_optim_NAdam(optimizer, weights)
  if (word(2) == "RAdam") call torch_optim_RAdam(optimizer, weights)
  if (word(2) == "ASGD") call torch_optim_ASGD(optimizer, weights)
  if (word(2) == "Rprop") call torch_optim_Rprop(optimizer, weights)
  if (word(2) == "SGD") call torch_optim_SGD(optimizer, weights, momentum=0.9d0)
  call torch_tensor_ones(gradient, 1, extents, dtype, torch_kCPU)
  call set_gradients()
  if (number(6) == 0) then
    call optimizer%step()
    gradient = 0
    call set_gradients()
    do i = 1, 1000
      call optimizer%step()
    end do
  end if
  do while (watch%running())
    call optimizer%step()
  end do

contains

  subroutine set_gradients()
    call optimizer%zero_grad()
    do i = 1, size(weights)
      call torch_tensor_backward(weights(i), gradient)
    end do
  end subroutine set_gradients

end program time_optimizer
