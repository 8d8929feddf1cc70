!> Arguments: threads, the workload's name in suites/expressions.py, and 0 for no torch_graph.
! allow(use-all)
program time_expressions
  use, intrinsic :: iso_fortran_env, only: real32
  use ftorch
  use ftorch_math
  use timing, only: number, stopwatch, word
  implicit none
  integer, parameter :: batch = 64
  real(real32), target :: arrays(4, 4, 3) = 0.5
  type(torch_tensor) :: a, b, c, weights(3), biases(3), x, allowed, taken, episode, loss
  type(torch_optim) :: optimizer
  type(stopwatch) :: watch

  call torch_set_num_threads(number(1))
  a = random_uniform([4, 4])
  b = random_uniform([4, 4])
  if (word(2) == "bound") then
    call torch_tensor_from_array(a, arrays(:, :, 1), torch_kCPU)
    call torch_tensor_from_array(b, arrays(:, :, 2), torch_kCPU)
  end if
  call torch_tensor_set_requires_grad(a, any(word(2) == ["history   ", "expression"]))

  select case (word(2))
  case ("product", "history", "bound")
    do while (watch%running())
      c = a*b
    end do
  case ("scalar")
    do while (watch%running())
      c = 2.5*a
    end do
  case ("tanh")
    do while (watch%running())
      c = tanh(a)
    end do
  case ("sum")
    do while (watch%running())
      c = sum(a, 1)
    end do
  case ("matmul")
    do while (watch%running())
      c = matmul(a, b)
    end do
  case ("expression")
    do while (watch%running())
      c = a*b + 2.5*exp(-a)
    end do
  case ("pinn")
    call time_training([1, 20, 20, 1], .true.)
  case ("ppo")
    call time_training([8, 32, 32, 5], .false.)
  case default
    error stop "unknown workload"
  end select

contains

  subroutine time_training(widths, is_pinn)
    integer, intent(in) :: widths(0:3)
    logical, intent(in) :: is_pinn
    type(torch_graph) :: graph
    logical :: records, replayed
    integer :: i
    do i = 1, 3
      weights(i) = random_normal(widths(i - 1:i))/sqrt(real(widths(i - 1)))
      biases(i) = random_normal(widths(i))/10
      call torch_tensor_set_requires_grad(weights(i), .true.)
      call torch_tensor_set_requires_grad(biases(i), .true.)
    end do
    call torch_optim_Adam(optimizer, [weights, biases])
    x = random_uniform([batch, widths(0)])
    call torch_tensor_set_requires_grad(x, is_pinn)
    c = random_uniform([batch, 4])
    allowed = c > minval(c, 2, keepdim=.true.)
    taken = convert(c == maxval(c, 2, keepdim=.true.), torch_kFloat32)
    episode = random_uniform([3, batch]) - 0.5  ! old log-probabilities, advantages and returns

    records = number(3) /= 0
    replayed = .false.
    do while (watch%running())
      if (records) call graph%begin(replayed)
      if (.not. replayed) then
        call optimizer%zero_grad()
        if (is_pinn) call pinn_loss()
        if (.not. is_pinn) call ppo_loss()
        call torch_tensor_backward(loss)
        call optimizer%step()
      end if
      if (records) call graph%end()
    end do
    if (.not. records) return
    if (graph%path() /= "replay") error stop "the step was not replayed"
  end subroutine time_training

  type(torch_tensor) function network()
    network = matmul(tanh(matmul(tanh(matmul(x, weights(1)) + biases(1)), weights(2)) &
                          + biases(2)), weights(3)) + biases(3)
  end function network

  subroutine pinn_loss()
    type(torch_tensor) :: u, ux, uxx
    u = (1 - x**2)*network() - x
    call torch_tensor_grad(ux, u, x, create_graph=.true.)
    call torch_tensor_grad(uxx, ux, x, create_graph=.true.)
    loss = mean((u*ux - 0.25*uxx)**2)
  end subroutine pinn_loss

  subroutine ppo_loss()
    type(torch_tensor) :: heads, chances, logs, ratio, advantages, value_loss
    heads = network()
    chances = softmax(merge(section(heads, 2, 1, 4), -1e9, allowed), 2)
    logs = log(clamp(chances, min=1e-12))
    ratio = exp(sum(logs*taken, 2) - take(episode, 1, 1))
    advantages = take(episode, 1, 2)
    call torch_loss_mse(value_loss, take(heads, 2, 5), take(episode, 1, 3))
    loss = 0.5*value_loss - mean(min(ratio*advantages, clamp(ratio, 0.8, 1.2)*advantages)) &
           + 0.01*mean(sum(chances*logs, 2))
  end subroutine ppo_loss

end program time_expressions
