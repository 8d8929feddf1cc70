!> A plain solver for the viscous Burgers equation on a ring of length 1, and its adjoint.
module burgers
  use, intrinsic :: iso_fortran_env, only: wp => real64
  implicit none
  private
  public :: burgers_grid, advance, advance_adjoint, is_stable

  type :: burgers_grid
    integer :: cells
    real(wp) :: dt, viscosity = 0.004_wp
  end type burgers_grid

contains

  logical function is_stable(grid, u)
    type(burgers_grid), intent(in) :: grid
    real(wp), intent(in) :: u(:)
    is_stable = all(abs(u)*grid%dt*grid%cells < 1)
  end function is_stable

  !> One Euler step, with centred differences.
  function advance(grid, u, forcing) result(next)
    type(burgers_grid), intent(in) :: grid
    real(wp), intent(in) :: u(:), forcing(:)
    real(wp) :: next(size(u))
    next = u + grid%dt*(forcing - slope(grid, u**2/2) + diffusion(grid, u))
  end function advance

  subroutine advance_adjoint(grid, u, next_bar, u_bar, forcing_bar)
    type(burgers_grid), intent(in) :: grid
    real(wp), intent(in) :: u(:), next_bar(:)
    real(wp), intent(out) :: u_bar(:), forcing_bar(:)
    ! The slope is antisymmetric, and the diffusion is symmetric.
    u_bar = next_bar + grid%dt*(u*slope(grid, next_bar) + diffusion(grid, next_bar))
    forcing_bar = grid%dt*next_bar
  end subroutine advance_adjoint

  function slope(grid, u)
    type(burgers_grid), intent(in) :: grid
    real(wp), intent(in) :: u(:)
    real(wp) :: slope(size(u))
    slope = (cshift(u, 1) - cshift(u, -1))*grid%cells/2
  end function slope

  function diffusion(grid, u)
    type(burgers_grid), intent(in) :: grid
    real(wp), intent(in) :: u(:)
    real(wp) :: diffusion(size(u))
    diffusion = grid%viscosity*(cshift(u, 1) - 2*u + cshift(u, -1))*grid%cells**2
  end function diffusion

end module burgers
