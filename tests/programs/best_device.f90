!> Trains on the best device and on the CPU, with no Python to load the GPU libraries. Prints the
!> best device's type, its index and the number of such devices.
! allow(use-all)
program best_device
  use, intrinsic :: iso_fortran_env, only: real64
  use ftorch
  use test_support, only: expect
  implicit none
  integer :: device, device_index

  call torch_best_device(device, device_index)
  call expect(all(abs(trained(device, device_index) - trained(torch_kCPU, 0)) < 1d-12), &
              "the device agrees with the CPU")
  call torch_synchronize(device, device_index)
  print *, device, device_index, torch_device_count(device)

contains

  function trained(where, which) result(last)
    integer, intent(in) :: where, which
    real(real64) :: last(4, 2)
    real(real64), target :: inputs(4, 3), goals(4, 2), outputs(4, 2)
    type(torch_tensor) :: x, y, prediction, loss
    type(torch_model) :: net
    type(torch_optim) :: optimizer
    type(torch_graph) :: graph
    integer :: step, i
    logical :: replayed
    call torch_model_load(net, "mlp.pt", where, which)
    call torch_tensor_from_array(x, inputs, where, which)
    call torch_tensor_from_array(y, goals, where, which)
    call torch_tensor_from_array(prediction, outputs, where, which)
    call torch_optim_Adam(optimizer, net, learning_rate=1d-2)
    do step = 1, 50
      inputs = reshape([(sin(1d0*i*step), i=1, size(inputs))], shape(inputs))
      goals = inputs(:, :2)**2
      call graph%begin(replayed)
      if (.not. replayed) then
        call optimizer%zero_grad()
        call torch_model_forward(net, x, prediction, requires_grad=.true.)
        call torch_loss_mse(loss, prediction, y)
        call torch_tensor_backward(loss)
        call optimizer%step()
      end if
      call graph%end()
    end do
    call expect(graph%path() == "replay", graph%path())
    last = outputs
  end function trained

end program best_device
