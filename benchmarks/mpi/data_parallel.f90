!> A training step on every rank. Arguments: file, batch, inputs, outputs, "plans" or "graph", and
!> "apart" for no communication, "shared" for the default, or "messages" for no shared memory.
program time_data_parallel
  use, intrinsic :: iso_fortran_env, only: real32, real64
  use mpi_f08, only: MPI_Allreduce, MPI_Comm_rank, MPI_COMM_WORLD, MPI_Finalize, MPI_IN_PLACE, &
                     MPI_Init, MPI_MAX, MPI_REAL8, MPI_Wtime
  use ftorch, only: torch_graph, torch_kCPU, torch_loss_mse, torch_model, torch_model_forward, &
                    torch_model_load, torch_optim, torch_optim_Adam, torch_set_num_threads, &
                    torch_tensor, torch_tensor_backward, torch_tensor_from_array
  use ftorch_mpi, only: torch_optim_distribute
  use timing, only: number, require_replay, word
  implicit none
  real(real32), allocatable, target :: inputs(:, :), goals(:, :)
  type(torch_tensor) :: x, y, prediction, loss
  type(torch_model) :: net
  type(torch_optim) :: optimizer
  type(torch_graph) :: graph
  real(real64) :: best, total, seconds
  logical :: records
  integer :: rank, passes, laps, pass

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call torch_set_num_threads(1)
  allocate (inputs(number(3), number(2)), goals(number(4), number(2)))
  do pass = 0, rank
    call random_number(inputs)
    call random_number(goals)
  end do
  call torch_tensor_from_array(x, inputs, torch_kCPU, permute_dims=[2, 1])
  call torch_tensor_from_array(y, goals, torch_kCPU, permute_dims=[2, 1])
  call torch_model_load(net, word(1), is_training=.true.)
  call torch_optim_Adam(optimizer, net)
  if (word(6) /= "apart") then
    call torch_optim_distribute(optimizer, MPI_COMM_WORLD, shared_memory=word(6) == "shared")
  end if
  records = word(5) == "graph"

  ! The method of measure.py, with the slowest rank's clock.
  best = huge(best)
  total = 0
  passes = 1
  laps = 0
  do while (laps < 8 .or. total < 0.4_real64)
    seconds = MPI_Wtime()
    do pass = 1, passes
      call step()
    end do
    seconds = MPI_Wtime() - seconds
    call MPI_Allreduce(MPI_IN_PLACE, seconds, 1, MPI_REAL8, MPI_MAX, MPI_COMM_WORLD)
    best = min(best, seconds/passes)
    total = total + seconds
    laps = laps + 1
    if (seconds < 0.01_real64) passes = 2*passes
  end do
  if (records) call require_replay(graph)
  if (rank == 0) print *, best
  call MPI_Finalize()

contains

  subroutine step()
    logical :: replayed
    replayed = .false.
    if (records) call graph%begin(replayed)
    if (.not. replayed) then
      call optimizer%zero_grad()
      call torch_model_forward(net, x, prediction, requires_grad=.true.)
      call torch_loss_mse(loss, prediction, y)
      call torch_tensor_backward(loss)
      call optimizer%step()
    end if
    if (records) call graph%end()
  end subroutine step

end program time_data_parallel
