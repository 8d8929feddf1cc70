!> Imports from each module with an only-list, as programs written for FTorch do.
program train
  use ftorch, only: assignment(=), torch_delete
  use ftorch_devices, only: torch_kCPU
  use ftorch_loss, only: torch_loss_mse
  use ftorch_model, only: torch_model
  use ftorch_optim, only: torch_optim, torch_optim_Adam
  use ftorch_tensor, only: operator(*), torch_tensor, torch_tensor_backward, torch_tensor_from_array
  use ftorch_test_utils, only: assert_allclose
  use ftorch_types, only: ftorch_int, torch_kSum
  implicit none
  real, target :: roots(2) = 1, squares(2) = [2, 9]
  type(torch_tensor) :: w, goal, square, loss
  type(torch_optim) :: optimizer
  type(torch_model) :: unused
  integer(ftorch_int) :: step

  call torch_tensor_from_array(w, roots, torch_kCPU, requires_grad=.true.)
  call torch_tensor_from_array(goal, squares, [1], torch_kCPU)
  call torch_optim_Adam(optimizer, [w], learning_rate=0.05d0)
  do step = 1, 400
    call optimizer%zero_grad()
    square = w*w
    call torch_loss_mse(loss, square, goal, torch_kSum)
    call torch_tensor_backward(loss)
    call optimizer%step()
  end do
  call torch_delete(unused)
  if (assert_allclose(roots, sqrt(squares), "roots", 1e-3, .false.)) print "(a)", "trained"
end program train
