!> Trains a subgrid closure while the simulation runs. demo.py makes closure.pt2 and starts this.
program train_online
  use, intrinsic :: iso_fortran_env, only: int64, output_unit, wp => real64
  use ftorch, only: torch_kCPU, torch_loss_mse, torch_model, torch_model_forward, &
                    torch_model_load, torch_model_save, torch_optim, torch_optim_Adam, &
                    torch_tensor, torch_tensor_backward, torch_tensor_from_array
  use two_scale_model, only: advance, initial_state, n_slow, n_state, subgrid_tendency
  implicit none
  integer, parameter :: steps = 3000, report_every = 300
  real(wp), target :: stencils(4, n_slow), subgrid(1, n_slow)  ! (features, samples)
  real(wp) :: state(n_state), losses(steps)
  type(torch_tensor) :: x, y, prediction, loss
  type(torch_model) :: closure
  type(torch_optim) :: optimizer
  integer(int64) :: started, ended, training_ticks, ticks_per_second
  integer :: step, offset, record

  call torch_model_load(closure, "closure.pt2", torch_kCPU, is_training=.true.)
  call torch_optim_Adam(optimizer, closure, learning_rate=1d-3)
  ! The network takes [samples, features].
  call torch_tensor_from_array(x, stencils, torch_kCPU, permute_dims=[2, 1])
  call torch_tensor_from_array(y, subgrid, torch_kCPU, permute_dims=[2, 1])

  ! The system is chaotic, so Python can repeat the training only from the very same batches.
  open (newunit=record, file="record.bin", access="stream", status="replace", action="write")
  state = initial_state()
  call advance(state, 1000)
  training_ticks = 0

  do step = 1, steps
    call advance(state, 10)
    do offset = -2, 1
      stencils(offset + 3, :) = cshift(state(:n_slow), offset)/10
    end do
    subgrid(1, :) = subgrid_tendency(state)

    call system_clock(started)
    call optimizer%zero_grad()
    call torch_model_forward(closure, x, prediction, requires_grad=.true.)
    call torch_loss_mse(loss, prediction, y)
    call torch_tensor_backward(loss)
    call optimizer%step()
    losses(step) = loss%item()
    call system_clock(ended, ticks_per_second)
    training_ticks = training_ticks + ended - started

    write (record) stencils, subgrid, losses(step), real(training_ticks, wp)/ticks_per_second
    if (mod(step, report_every) == 0) then
      print "(a, i5, a, i0, a, f7.4)", "  step", step, " of ", steps, ": mean loss", &
        sum(losses(step - report_every + 1:step))/report_every
      flush (output_unit)
    end if
  end do

  close (record)
  call torch_model_save(closure, "trained.pt2")
end program train_online
