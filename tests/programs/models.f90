!> Models, fit and sample buffers from Fortran. pytest writes the inputs and checks the .out files.
module model_cases
  use, intrinsic :: iso_fortran_env, only: int64, real32, real64
  use ftorch  ! allow(use-all)
  use ftorch_math, only: abs, mean
  use test_support, only: expect, matrix, reference
  implicit none
  private
  public :: train_exported, build_network, fit_arrays, fit_objective, use_services, fill_buffer

contains

  subroutine put(name, numbers)
    character(len=*), intent(in) :: name
    real(real64), intent(in) :: numbers(:)
    integer :: unit
    open (newunit=unit, file=name//".out", access="stream", status="replace", action="write")
    write (unit) numbers
    close (unit)
  end subroutine put

  subroutine put_tensor(name, tensor)
    character(len=*), intent(in) :: name
    type(torch_tensor), intent(in) :: tensor
    type(torch_tree) :: tree
    call tree%add("value", tensor)
    call torch_checkpoint_save(name//".out", tree=tree)
  end subroutine put_tensor

  subroutine get_tensor(name, tensor)
    character(len=*), intent(in) :: name
    type(torch_tensor), intent(inout) :: tensor
    type(torch_tree) :: tree
    associate (extents => nint(reference(name//"_shape"), int64))
      call torch_tensor_zeros(tensor, size(extents), extents, torch_kFloat64, torch_kCPU)
    end associate
    call tree%add("value", tensor)
    call torch_checkpoint_load(name, tree=tree)
  end subroutine get_tensor

  subroutine train_exported()
    type(torch_model) :: net
    type(torch_optim) :: opt
    type(torch_tensor) :: x, y, prediction, loss
    integer :: step
    call get_tensor("x", x)
    call get_tensor("y", y)
    call torch_model_load(net, "model.pt2")
    call torch_model_forward(net, x, prediction)
    call put_tensor("prediction", prediction)
    call net%train()
    call torch_optim_SGD(opt, net, learning_rate=0.05_real64, momentum=0.5_real64)
    call torch_manual_seed(3)
    do step = 1, 20
      call opt%zero_grad()
      call torch_model_forward(net, x, prediction, requires_grad=.true.)
      call torch_loss_mse(loss, prediction, y)
      call torch_tensor_backward(loss)
      if (step == 1) call torch_checkpoint_save("gradients.out", optim=opt)
      call opt%step()
    end do
    call torch_model_save(net, "trained.pt2")
  end subroutine train_exported

  subroutine build_network()
    type(torch_model) :: net
    call torch_manual_seed(5)
    call torch_model_sequential(net, torch_kFloat64)
    call torch_model_add_standardize(net, [1.0_real64, 2.0_real64], [0.5_real64, 4.0_real64])
    call torch_model_add_conv(net, 2, 4, [3], padding=[1], padding_mode="circular")
    call torch_model_add_batch_norm(net, 4, momentum=0.3_real64)
    call torch_model_add_gelu(net)
    call torch_model_add_conv(net, 4, 2, [2], stride=[2], groups=2, bias=.false.)
    call torch_model_add_flatten(net)
    call torch_model_add_dropout(net, 0.25_real64)
    call torch_model_add_layer_norm(net, [6])
    call torch_model_add_elu(net, 0.5_real64)
    call torch_model_add_linear(net, 6, 3)
    call torch_model_add_leaky_relu(net, 0.2_real64)
    call torch_model_add_selu(net)
    call torch_model_add_silu(net)
    call torch_model_add_tanh(net)
    call torch_model_add_relu(net)
    call torch_model_add_unstandardize(net, [real(real64) :: 1, 2, 3], [real(real64) :: 2, 0, 1])
    call torch_model_save(net, "built.out")
  end subroutine build_network

  subroutine fit_arrays()
    real(real64) :: x(3, 50), y(2, 50), w(50), predicted(2, 50)
    real(real32) :: singles(2, 50)
    character(len=200) :: message
    type(torch_model) :: net
    type(torch_optim) :: opt
    type(torch_history) :: history
    type(torch_tensor) :: chosen(1), declared, several(1)
    integer :: status
    x = matrix("x", 3, 50)
    y = matrix("y", 2, 50)
    w = reference("w")
    call torch_manual_seed(5)
    call torch_model_perceptron(net, [3, 8, 2], "tanh", dropout=0.1_real64, dtype=torch_kFloat64)
    call torch_optim_Adam(opt, net, learning_rate=0.1_real64)
    call torch_model_get_tensor(chosen(1), net, "0.weight")
    call torch_model_fit(net, opt, transpose(x), y, epochs=1, stat=status, errmsg=message)
    call expect(status /= 0 .and. index(message, "samples come last") > 0, message)
    print "(a)", "before"
    call torch_model_fit(net, opt, x(:, 1:50:2), y(:, 1:50:2), epochs=40, batch_size=8, seed=1, &
                         loss="huber", delta=0.5_real64, weights=w(1:50:2), schedule="one_cycle", &
                         l1_penalty=1e-3_real64, l1_parameters=chosen, clip_norm=1.0_real64, &
                         validation_inputs=x(:, 2:50:2), validation_targets=y(:, 2:50:2), &
                         patience=3, log_file="log.csv  ", checkpoint="fit.out", history=history)
    print "(a)", "after"
    call expect(history%stop_reason == "patience" .and. history%path == "replay", history%path)
    call put("history", [history%loss, history%validation_loss, history%learning_rate, &
                         history%best_loss, real(history%best_epoch, real64)])
    call torch_model_predict(net, x, predicted, batch_size=16)
    call put("predicted", [predicted])
    call torch_model_predict(net, real(x, real32), singles)
    call expect(all(abs(singles - predicted) < 1e-5), "the same in real32")
    call torch_model_predict(net, x, declared)
    call torch_model_predict(net, x, several)
    call expect(all([declared%shape(), several(1)%shape()] == [50, 2, 50, 2]), "samples first")
  end subroutine fit_arrays

  subroutine scaled_error(batch)
    type(torch_batch), intent(inout) :: batch
    select type (scale => batch%context)
    type is (real(real64))
      batch%loss = scale*mean(abs(batch%outputs(1) - batch%targets)) + mean(batch%inputs(1))
    class default
      batch%error = "no scale"
    end select
  end subroutine scaled_error

  subroutine fit_objective()
    character(len=200) :: message
    type(torch_model) :: net
    type(torch_optim) :: opt
    type(torch_history) :: history
    type(torch_tensor) :: weight
    integer :: status
    call torch_manual_seed(5)
    call torch_model_perceptron(net, [3, 8, 2], dtype=torch_kFloat64)
    call torch_optim_Adam(opt, net)
    call torch_model_fit(net, opt, matrix("x", 3, 50), matrix("y", 2, 50), epochs=3, &
                         objective=scaled_error, context=1, stat=status, errmsg=message)
    call expect(status /= 0 .and. index(message, "no scale") > 0, message)
    call torch_model_fit(net, opt, matrix("x", 3, 50), matrix("y", 2, 50), epochs=3, &
                         objective=scaled_error, context=2.0_real64, history=history)
    call torch_model_get_tensor(weight, net, "0.weight")
    call expect(index(torch_optim_state_names(opt, weight), "exp_avg_sq") > 0, "Adam's state")
    call expect(size(history%validation_loss) == 0, "no validation")
    call put("history", history%loss)
  end subroutine fit_objective

  subroutine use_services()
    real(real64), target :: x(2, 3), variance(3)
    type(torch_model) :: net
    type(torch_tensor) :: inputs(1), outputs(1), buffer, given
    x = matrix("x", 2, 3)
    variance = [1, 2, 3]
    call torch_model_load(net, "methods.pt")
    call torch_model_to(net, torch_kFloat64, torch_kCPU)
    call torch_model_get_tensor(buffer, net, "norm.running_var")
    call torch_tensor_from_array(given, variance, torch_kCPU)
    buffer = given
    call torch_tensor_from_array(inputs(1), x, torch_kCPU)
    call torch_model_call_method(net, "encode", inputs, outputs)
    call put_tensor("encoded", outputs(1))
    print "(a)", net%buffer_names(), net%summary()
  end subroutine use_services

  subroutine fill_buffer()
    real(real64) :: x(3, 50), y(2, 50), inputs(3, 4)
    real(real32) :: targets(2, 4)
    type(torch_sample_buffer) :: buffer
    integer :: i
    x = matrix("x", 3, 50)
    y = matrix("y", 2, 50)
    call torch_sample_buffer_create(buffer, 20, seed=2)
    do i = 1, 50, 5
      call buffer%push(x(:, i:i + 4), y(:, i:i + 4))
    end do
    call torch_checkpoint_save("buffer.out", buffer=buffer)
    call torch_sample_buffer_create(buffer, 20)
    call torch_checkpoint_load("buffer.out", buffer=buffer)
    call expect(all([buffer%size(), buffer%seen()] == [20, 50]), "20 of 50")
    call buffer%draw(inputs, targets, normalize=.true.)
    call put("drawn", [inputs, real(targets, real64)])
    call put("statistics", [buffer%input_mean(), buffer%input_std(), buffer%target_mean(), &
                            buffer%target_std()])
  end subroutine fill_buffer

end module model_cases

program models
  use ftorch, only: torch_live_handles, torch_set_num_threads
  use model_cases, only: build_network, fill_buffer, fit_arrays, fit_objective, train_exported, &
                         use_services
  use test_support, only: chosen_case, expect
  implicit none
  call torch_set_num_threads(1)
  select case (chosen_case())
  case ("exported")
    call train_exported()
  case ("built")
    call build_network()
  case ("fit")
    call fit_arrays()
  case ("objective")
    call fit_objective()
  case ("services")
    call use_services()
  case ("buffer")
    call fill_buffer()
  case default
    error stop "no such case"
  end select
  call expect(torch_live_handles() == 0, "no handle is left")
end program models
