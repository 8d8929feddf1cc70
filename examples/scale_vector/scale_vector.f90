!> Trains one tensor, so that multiplying by it turns an input vector into a target vector.
program scale_vector
  use, intrinsic :: iso_fortran_env, only: real32
  use ftorch, only: operator(*), torch_kCPU, torch_loss_mse, torch_optim, torch_optim_SGD, &
                    torch_tensor, torch_tensor_backward, torch_tensor_from_array
  implicit none
  real(real32), target :: input(4) = [1.0, 2.0, 1.5, 1.0], goal(4) = [3.0, -1.0, 6.0, 0.25]
  real(real32), target :: factors(4) = 1
  type(torch_tensor) :: x, y, w, loss
  type(torch_optim) :: optimizer
  integer :: step

  call torch_tensor_from_array(x, input, torch_kCPU)
  call torch_tensor_from_array(y, goal, torch_kCPU)
  call torch_tensor_from_array(w, factors, torch_kCPU, requires_grad=.true.)
  call torch_optim_SGD(optimizer, [w], learning_rate=0.4d0)

  print "(a)", "step  loss  factors"
  do step = 1, 30
    call optimizer%zero_grad()
    call torch_loss_mse(loss, w*x, y)
    call torch_tensor_backward(loss)
    call optimizer%step()  ! updates `factors` in place
    print "(i4, *(es16.8))", step, loss%item(), factors
  end do
end program scale_vector
