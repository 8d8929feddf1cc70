!> Arguments: feature, width, samples, folder. suites/features.py describes the work.
module rollout_step
  use ftorch, only: operator(*), torch_call, torch_tensor
  use ftorch_math, only: tanh
  implicit none
  private
  public :: advance
  type(torch_tensor), public :: goals
contains
  subroutine advance(io)
    type(torch_call), intent(inout) :: io
    io%state(1) = tanh(io%state(1)*goals)
  end subroutine advance
end module rollout_step

! allow(use-all)
program time_features
  use, intrinsic :: iso_fortran_env, only: int64, real32, real64
  use ftorch
  use ftorch_math, only: sum
  use rollout_step, only: advance, goals
  use timing, only: number, stopwatch, word
  implicit none
  real(real32), allocatable, target :: x(:, :), y(:, :), batch(:, :)
  character(len=:), allocatable :: feature, folder
  type(torch_tensor) :: inputs, prediction, loss, slope, matrix
  type(torch_model) :: net, loaded
  type(torch_optim) :: optimizer
  type(torch_scheduler) :: schedule
  type(torch_ema) :: ema
  type(torch_sample_buffer) :: buffer
  type(stopwatch) :: watch

  call torch_set_num_threads(1)
  feature = trim(word(1))
  folder = trim(word(4))
  allocate (x(number(2), number(3)), y(number(2), number(3)), batch(number(2), number(3)/4))
  call random_number(x)
  call random_number(y)
  call torch_tensor_from_array(inputs, x, torch_kCPU, requires_grad=.true., permute_dims=[2, 1])
  call torch_tensor_from_array(goals, y, torch_kCPU, permute_dims=[2, 1])
  call torch_model_load(net, folder//"/model.pt2")
  call torch_optim_Adam(optimizer, net)
  call torch_model_forward(net, inputs, prediction, requires_grad=.true.)
  call torch_loss_mse(loss, prediction, goals)
  call torch_tensor_backward(loss)
  call optimizer%step()
  call torch_scheduler_CosineAnnealingLR(schedule, optimizer, 1000)
  call torch_ema_create(ema, net)
  call torch_sample_buffer_create(buffer, 10*number(3), "ring")
  call torch_checkpoint_save(folder//"/fortran", model=net, optim=optimizer)
  if (feature == "start") stop
  call torch_model_get_tensor(matrix, net, net%parameter_name(1))
  if (feature == "adafactor") call torch_optim_Adafactor(optimizer, net)
  if (feature == "muon") call torch_optim_Muon(optimizer, [matrix])

  do while (watch%running())
    select case (feature)
    case ("load_model")
      call torch_model_load(loaded, folder//"/model.pt2")
    case ("predict")
      call torch_model_predict(net, x, y)
    case ("huber")
      call torch_loss_huber(loss, inputs, goals)
      call torch_tensor_backward(loss)
    case ("cross_entropy")
      call torch_loss_cross_entropy(loss, inputs, goals)
      call torch_tensor_backward(loss)
    case ("input_gradient")
      call torch_model_forward(net, inputs, prediction, requires_grad=.true.)
      call torch_tensor_grad(slope, prediction, inputs)
    case ("clip")
      call torch_optim_clip_grad_norm(optimizer, 1.0_real64)
    case ("rollout")
      call roll_out()
    case ("lbfgs")
      call minimize()
    case ("adafactor", "muon")
      call optimizer%step()
    case ("average")
      call ema%update()
    case ("schedule")
      call schedule%step()
    case ("samples")
      call buffer%push(x)
      call buffer%draw(batch, normalize=.true.)
    case ("save")
      call torch_checkpoint_save(folder//"/fortran", model=net, optim=optimizer)
    case ("restore")
      call torch_checkpoint_load(folder//"/fortran", model=net, optim=optimizer)
    case default
      error stop "no such feature"
    end select
  end do

contains

  subroutine roll_out()
    type(torch_tensor) :: state(1)
    state(1) = inputs
    call torch_rollout(state, advance, 36)
    call torch_tensor_backward(sum(state(1)))
  end subroutine roll_out

  subroutine minimize()
    type(torch_tensor) :: point, scaled(1)
    call torch_tensor_ones(point, 2, int([number(3), number(2)], int64), torch_kFloat32, &
                           torch_kCPU, requires_grad=.true.)
    call torch_optim_LBFGS(optimizer, [point], max_iter=15, line_search_fn="strong_wolfe")
    do while (.not. optimizer%finished())
      call optimizer%zero_grad()
      scaled(1) = point*goals
      call torch_loss_l2_penalty(loss, scaled)
      call torch_tensor_backward(loss)
      call optimizer%step(loss=loss%item())
    end do
  end subroutine minimize

end program time_features
