!> Arguments: feature, width, samples, folder. suites/features.py describes the work.
! allow(use-all)
program time_features
  use, intrinsic :: iso_fortran_env, only: real32, real64
  use ftorch
  use timing, only: number, stopwatch, word
  implicit none
  real(real32), allocatable, target :: x(:, :), y(:, :), batch(:, :)
  character(len=:), allocatable :: feature, folder
  type(torch_tensor) :: inputs, goals, prediction, loss, slope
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
end program time_features
