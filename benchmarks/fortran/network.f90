!> Arguments: threads, file, "train" or "infer", bits, batch, inputs, outputs, and
!> "eager", "plans" or "graph".
program time_network
  use, intrinsic :: iso_fortran_env, only: real32, real64
  use ftorch, only: torch_kCPU, torch_loss_mse, torch_model, torch_model_forward, &
                    torch_model_load, torch_optim, torch_optim_Adam, torch_set_plans_enabled, &
                    torch_tensor, torch_tensor_backward, torch_tensor_from_array
  use ftorch, only: torch_graph, torch_set_num_threads
  use timing, only: number, require_replay, stopwatch, word
  implicit none
  ! The inputs, the goals and the predictions, each as (features, samples).
  real(real32), allocatable, target :: singles(:, :)
  real(real64), allocatable, target :: doubles(:, :)
  type(torch_tensor) :: tensors(3), loss
  type(torch_model) :: net
  type(torch_optim) :: optimizer
  type(torch_graph) :: graph
  type(stopwatch) :: watch
  logical :: training, records, replayed
  integer :: widths(3), i

  call torch_set_num_threads(number(1))
  call torch_set_plans_enabled(word(8) /= "eager")
  training = word(3) == "train"
  widths = [number(6), number(7), number(7)]
  allocate (doubles(maxval(widths)*number(5), 3))
  call random_number(doubles)
  singles = real(doubles, real32)
  do i = 1, 3
    call bind_array(i)
  end do
  call torch_model_load(net, word(2), is_training=training)
  call torch_optim_Adam(optimizer, net)

  records = word(8) == "graph"
  replayed = .false.
  do while (watch%running())
    if (records) call graph%begin(replayed)
    if (.not. replayed) call step()
    if (records) call graph%end()
  end do
  if (records) call require_replay(graph)

contains

  subroutine step()
    if (training) call optimizer%zero_grad()
    call torch_model_forward(net, tensors(1:1), tensors(3:3), requires_grad=training)
    if (.not. training) return
    call torch_loss_mse(loss, tensors(3), tensors(2))
    call torch_tensor_backward(loss)
    call optimizer%step()
  end subroutine step

  subroutine bind_array(which)
    integer, intent(in) :: which
    real(real32), pointer :: single(:, :)
    real(real64), pointer :: double(:, :)
    if (number(4) == 32) then
      single(1:widths(which), 1:number(5)) => singles(:, which)
      call torch_tensor_from_array(tensors(which), single, torch_kCPU, permute_dims=[2, 1])
    else
      double(1:widths(which), 1:number(5)) => doubles(:, which)
      call torch_tensor_from_array(tensors(which), double, torch_kCPU, permute_dims=[2, 1])
    end if
  end subroutine bind_array

end program time_network
