!> Arguments: a model file, the batch size, the widths of input and output, and "host" for data that
!> stays in host arrays.
! allow(use-all)
program time_gpu
  use, intrinsic :: iso_fortran_env, only: int64, real32
  use ftorch
  use timing, only: number, require_replay, stopwatch, word
  implicit none
  real(real32), allocatable, target :: inputs(:, :), goals(:, :)
  type(torch_tensor) :: x, y, prediction, loss
  type(torch_model) :: net
  type(torch_optim) :: optimizer
  type(torch_graph) :: graph
  type(stopwatch) :: watch
  integer :: device, device_index, pass

  call torch_best_device(device, device_index)
  call torch_model_load(net, word(1), device, device_index)
  call torch_optim_Adam(optimizer, net)
  allocate (inputs(number(3), number(2)), goals(number(4), number(2)))
  call place(x, inputs)
  call place(y, goals)
  do pass = 1, 2100  ! past the loading of kernels and the frequent early checks
    call step()
  end do
  do while (watch%running())
    call step()
  end do
  call require_replay(graph)

contains

  subroutine place(tensor, array)
    type(torch_tensor), intent(inout) :: tensor
    real(real32), intent(out), target :: array(:, :)
    type(torch_tensor) :: bound
    call random_number(array)
    call torch_tensor_from_array(tensor, array, device, device_index, permute_dims=[2, 1])
    if (word(5) == "host") return
    call torch_tensor_from_array(bound, array, torch_kCPU, permute_dims=[2, 1])
    call torch_tensor_empty(tensor, 2, [size(array, 2, int64), size(array, 1, int64)], &
                            torch_kFloat32, device, device_index)
    tensor = bound
  end subroutine place

  !> The optimizer waits for the device, to check the gradients, so no work piles up.
  subroutine step()
    logical :: replayed
    call graph%begin(replayed)
    if (.not. replayed) then
      call optimizer%zero_grad()
      call torch_model_forward(net, x, prediction, requires_grad=.true.)
      call torch_loss_mse(loss, prediction, y)
      call torch_tensor_backward(loss)
      call optimizer%step()
    end if
    call graph%end()
  end subroutine step

end program time_gpu
