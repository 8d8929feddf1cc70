!> The two-scale Lorenz-96 model: a ring of slow variables, each coupled to several fast ones.
module two_scale_model
  use, intrinsic :: iso_fortran_env, only: wp => real64
  implicit none
  private
  public :: n_slow, n_state, initial_state, advance, subgrid_tendency

  integer, parameter :: n_slow = 32, fast_per_slow = 16
  !> A state holds the slow variables, then the fast ones.
  integer, parameter :: n_state = n_slow*(1 + fast_per_slow)
  real(wp), parameter :: forcing = 14, coupling = 1, time_ratio = 10, amplitude_ratio = 10
  real(wp), parameter :: exchange = coupling*time_ratio/amplitude_ratio, dt = 0.002_wp

contains

  function initial_state() result(state)
    real(wp) :: state(n_state)
    integer :: i
    state = [(sin(real(i, wp)**2), i=1, n_state)]
    state(n_slow + 1:) = state(n_slow + 1:)/amplitude_ratio
  end function initial_state

  !> What the fast variables do to each slow one. A closure has to estimate this without them.
  function subgrid_tendency(state) result(rate)
    real(wp), intent(in) :: state(n_state)
    real(wp) :: rate(n_slow)
    rate = -exchange*sum(reshape(state(n_slow + 1:), [fast_per_slow, n_slow]), dim=1)
  end function subgrid_tendency

  function tendency(state) result(rate)
    real(wp), intent(in) :: state(n_state)
    real(wp) :: rate(n_state)
    associate (x => state(:n_slow), y => state(n_slow + 1:))
      rate(:n_slow) = cshift(x, -1)*(cshift(x, 1) - cshift(x, -2)) - x + forcing &
                      + subgrid_tendency(state)
      rate(n_slow + 1:) = time_ratio*(amplitude_ratio*cshift(y, 1)*(cshift(y, -1) - cshift(y, 2)) &
                                      - y) + exchange*[spread(x, 1, fast_per_slow)]
    end associate
  end function tendency

  !> Takes classical Runge-Kutta steps.
  subroutine advance(state, steps)
    real(wp), intent(inout) :: state(n_state)
    integer, intent(in) :: steps
    real(wp), dimension(n_state) :: k1, k2, k3, k4
    integer :: step
    do step = 1, steps
      k1 = tendency(state)
      k2 = tendency(state + dt/2*k1)
      k3 = tendency(state + dt/2*k2)
      k4 = tendency(state + dt*k3)
      state = state + dt/6*(k1 + 2*k2 + 2*k3 + k4)
    end do
  end subroutine advance

end module two_scale_model
