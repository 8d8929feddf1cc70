!> Runs under mpiexec in the folder that test_mpi.py wrote, and leaves each rank's results there.
program ranks
  use, intrinsic :: iso_fortran_env, only: int8, int64, real64
  use, intrinsic :: ieee_arithmetic, only: ieee_quiet_nan, ieee_value
  use mpi_f08, only: MPI_Comm, MPI_Comm_free, MPI_COMM_NULL, MPI_Comm_rank, MPI_Comm_size, &
                     MPI_Comm_split, MPI_COMM_WORLD, MPI_Finalize, MPI_Init
  use ftorch, only: torch_checkpoint_load, torch_checkpoint_save, torch_delete, &
                    torch_get_num_threads, torch_graph, torch_kCPU, torch_kMean, torch_kSum, &
                    torch_live_handles, torch_loss_mse, torch_model, torch_model_forward, &
                    torch_model_load, torch_model_parameters, torch_optim, torch_optim_Adam, &
                    torch_optim_clip_grad_norm, torch_optim_LBFGS, torch_optim_SGD, &
                    torch_set_num_threads, torch_tensor, torch_tensor_backward, &
                    torch_tensor_from_array, torch_tensor_set_gradient
  use ftorch, only: torch_history, torch_model_fit
  use ftorch_mpi, only: torch_mpi_device_index, torch_mpi_local_rank, torch_optim_distribute
  use test_support, only: expect, matrix, values
  implicit none
  integer, parameter :: samples = 11, steps = 12
  real(real64), target :: theta(3)
  type(torch_tensor) :: p
  type(torch_optim) :: survivor
  character(len=300) :: message
  integer :: rank, size_of_world, status

  theta = 0
  call torch_tensor_from_array(p, theta, torch_kCPU, requires_grad=.true.)
  call torch_optim_SGD(survivor, [p])
  call torch_optim_distribute(survivor, MPI_COMM_WORLD, stat=status, errmsg=message)
  call expect_failure("MPI is not running")

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, size_of_world)
  call torch_optim_distribute(survivor, MPI_COMM_WORLD)
  call record("placement", real([torch_get_num_threads(), torch_mpi_local_rank(MPI_COMM_WORLD), &
                                 torch_mpi_device_index(MPI_COMM_WORLD, torch_kCPU)], real64))
  call torch_set_num_threads(2)
  call torch_optim_distribute(survivor, MPI_COMM_WORLD)
  call expect(torch_get_num_threads() == 2, "a chosen thread count to stay")
  call torch_set_num_threads(1)

  call train("plain", MPI_COMM_WORLD)
  call train("graph", MPI_COMM_WORLD)
  call train("messages", MPI_COMM_WORLD)
  call train("resumed", MPI_COMM_WORLD)
  call train_in_halves()
  call fit_shards()
  call calibrate()
  call fail_on_one_rank()
  call expect(torch_live_handles() == 2, "no leak")

  call MPI_Finalize()
  call survivor%step(stat=status, errmsg=message)
  call expect_failure("MPI is not running")
  call torch_delete(survivor)

contains

  subroutine record(name, numbers)
    character(len=*), intent(in) :: name
    real(real64), intent(in) :: numbers(:)
    character(len=60) :: file
    integer :: unit
    write (file, "(a, '.', i0, '.out')") name, rank
    open (newunit=unit, file=file, access="stream", status="replace", action="write")
    write (unit) numbers
    close (unit)
  end subroutine record

  subroutine expect_failure(words)
    character(len=*), intent(in) :: words
    call expect(status /= 0 .and. index(message, words) > 0, words//", not "//trim(message))
    message = ""
  end subroutine expect_failure

  !> The shards of problem.py.
  integer function first_sample(part, parts)
    integer, intent(in) :: part, parts
    first_sample = samples*part**2/parts**2 + 1
  end function first_sample

  subroutine train(form, comm)
    character(len=*), intent(in) :: form
    type(MPI_Comm), intent(in) :: comm
    real(real64), allocatable, target :: inputs(:, :), goals(:, :)
    integer(int8), allocatable :: bytes(:)
    type(torch_tensor) :: x, y, prediction, loss, weights(4)
    type(torch_model) :: net
    type(torch_optim) :: optimizer
    type(torch_graph) :: graph
    real(real64) :: mean_loss
    logical :: replayed
    integer :: part, parts, first, last, step

    call MPI_Comm_rank(comm, part)
    call MPI_Comm_size(comm, parts)
    first = first_sample(part, parts)
    last = first_sample(part + 1, parts) - 1
    allocate (inputs(3, first:last), goals(2, first:last))
    associate (all_inputs => matrix("inputs", 3, samples), all_goals => matrix("goals", 2, samples))
      inputs = all_inputs(:, first:last)
      goals = all_goals(:, first:last)
    end associate
    call torch_tensor_from_array(x, inputs, torch_kCPU, permute_dims=[2, 1])
    call torch_tensor_from_array(y, goals, torch_kCPU, permute_dims=[2, 1])

    replayed = .false.
    do step = 1, steps
      if (step == 1 .or. (form == "resumed" .and. step > 4)) then
        if (step == 5) call torch_checkpoint_save("run.safetensors", model=net, optim=optimizer)
        if (step > 5) call torch_checkpoint_save(bytes, model=net, optim=optimizer)
        call torch_model_load(net, merge("model.pt", "other.pt", part == 0), is_training=.true.)
        call torch_optim_Adam(optimizer, net, learning_rate=0.05d0)
        if (form == "messages") then
          call torch_optim_distribute(optimizer, comm%MPI_VAL, torch_kMean, bucket_bytes=40, &
                                      shared_memory=.false.)
        else
          call torch_optim_distribute(optimizer, comm)
        end if
        call optimizer%set_sample_count(size(inputs, 2, int64))
        if (step == 5) call torch_checkpoint_load("run.safetensors", model=net, optim=optimizer)
        if (step > 5) call torch_checkpoint_load(bytes, model=net, optim=optimizer)
      end if
      if (form == "graph") call graph%begin(replayed)
      if (.not. replayed) then
        call optimizer%zero_grad()
        call torch_model_forward(net, x, prediction, requires_grad=.true.)
        call torch_loss_mse(loss, prediction, y)
        call torch_tensor_backward(loss)
        call torch_optim_clip_grad_norm(optimizer, 0.1d0)
        call optimizer%step()
      end if
      if (form == "graph") call graph%end()
    end do
    if (form == "graph" .and. last >= first) call expect(graph%path() == "replay", graph%path())
    mean_loss = loss%item()
    call optimizer%reduce_value(mean_loss)
    call optimizer%average_buffers(net)
    call torch_model_parameters(net, weights)
    call record(form, [values(weights(1)), values(weights(2)), values(weights(3)), &
                       values(weights(4)), mean_loss])
  end subroutine train

  subroutine train_in_halves()
    type(MPI_Comm) :: half
    call MPI_Comm_split(MPI_COMM_WORLD, mod(rank, 2), -rank, half)
    call train("halves", half)
    call MPI_Comm_free(half)
  end subroutine train_in_halves

  !> With one batch in an epoch, this is the training above.
  subroutine fit_shards()
    real(real64) :: inputs(3, samples), goals(2, samples)
    type(torch_tensor) :: weights(4)
    type(torch_model) :: net
    type(torch_optim) :: optimizer
    type(torch_history) :: history
    integer :: first, last
    inputs = matrix("inputs", 3, samples)
    goals = matrix("goals", 2, samples)
    first = first_sample(rank, size_of_world)
    last = first_sample(rank + 1, size_of_world) - 1
    call torch_model_load(net, merge("model.pt", "other.pt", rank == 0))
    call torch_optim_Adam(optimizer, net, learning_rate=0.05d0)
    call torch_optim_distribute(optimizer, MPI_COMM_WORLD)
    call torch_model_fit(net, optimizer, inputs(:, first:last), goals(:, first:last), &
                         epochs=steps, clip_norm=0.1d0, history=history)
    call torch_model_parameters(net, weights)
    call record("fit", [values(weights(1)), values(weights(2)), values(weights(3)), &
                        values(weights(4)), history%loss(steps)])
  end subroutine fit_shards

  !> Least squares, with each rank's part of the cost and its gradient.
  subroutine calibrate()
    real(real64), target :: slopes(3)
    real(real64) :: inputs(3, samples), goals(2, samples), misfit(samples)
    type(torch_tensor) :: fitted
    type(torch_optim) :: optimizer
    integer :: i
    inputs = matrix("inputs", 3, samples)
    goals = matrix("goals", 2, samples)
    slopes = rank
    call torch_tensor_from_array(fitted, slopes, torch_kCPU, requires_grad=.true.)
    call torch_optim_LBFGS(optimizer, [fitted], tolerance_grad=1d-9, tolerance_change=0d0)
    call torch_optim_distribute(optimizer, MPI_COMM_WORLD)
    do while (.not. optimizer%finished())
      misfit = matmul(slopes, inputs) - goals(1, :)
      where ([(mod(i, size_of_world), i=1, samples)] /= rank) misfit = 0
      call torch_tensor_set_gradient(fitted, 2*matmul(inputs, misfit))
      call optimizer%step(loss=sum(misfit**2))
    end do
    call record("calibrated", [slopes, optimizer%best_loss()])
  end subroutine calibrate

  subroutine fail_on_one_rank()
    type(torch_optim) :: optimizer
    real(real64) :: gradient(3)
    integer :: device
    if (rank /= 1) call torch_optim_SGD(optimizer, [p], learning_rate=1d0)
    call torch_optim_distribute(optimizer, MPI_COMM_WORLD, stat=status, errmsg=message)
    call expect_failure("on rank 1, the optimizer was never constructed")
    call torch_optim_SGD(optimizer, [p], learning_rate=1d0)
    call torch_optim_distribute(optimizer, MPI_COMM_NULL, stat=status, errmsg=message)
    call expect_failure("MPI_COMM_NULL")
    device = torch_mpi_device_index(MPI_COMM_WORLD, 7*rank, stat=status, errmsg=message)
    call expect_failure("unknown device type 7")

    call torch_optim_distribute(optimizer, MPI_COMM_WORLD, torch_kSum, device_buffers=.true.)
    gradient = 1
    if (rank == 1) gradient(2) = ieee_value(1d0, ieee_quiet_nan)
    call torch_tensor_set_gradient(p, gradient)
    call optimizer%step(stat=status, errmsg=message)
    call expect_failure("holds NaN or infinity on rank 1, so")
    call expect(all(theta == 0), "no step")
    call torch_tensor_set_gradient(p, [1d0, 2d0, 3d0])
    call optimizer%reduce_gradients()
    call optimizer%step()
    call expect(all(theta == -size_of_world*[1, 2, 3]), "a step with the sum")
  end subroutine fail_on_one_rank

end program ranks
