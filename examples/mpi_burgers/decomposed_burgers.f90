!> A forced Burgers flow on a ring of length 1, of which each rank holds some coarse cells.
module decomposed_burgers
  use, intrinsic :: iso_fortran_env, only: wp => real64
  use mpi_f08, only: MPI_Comm, MPI_Comm_rank, MPI_Comm_size, MPI_REAL8, MPI_Sendrecv, &
                     MPI_STATUS_IGNORE
  implicit none
  private
  public :: subdomain, decompose, advance, coarsen

  integer, parameter :: coarse_cells = 50, fine_per_coarse = 8
  real(wp), parameter :: dx = 1.0_wp/(coarse_cells*fine_per_coarse), dt = 4e-4_wp
  real(wp), parameter :: viscosity = 0.003_wp, two_pi = 8*atan(1.0_wp)

  type :: subdomain
    type(MPI_Comm) :: comm
    integer :: left, right  !< the neighbouring ranks
    integer :: cells        !< coarse ones, which differ from rank to rank
    real(wp) :: time = 0
    real(wp), allocatable :: x(:), u(:)
  end type subdomain

contains

  type(subdomain) function decompose(comm) result(part)
    type(MPI_Comm), intent(in) :: comm
    integer :: rank, ranks, first, i
    call MPI_Comm_rank(comm, rank)
    call MPI_Comm_size(comm, ranks)
    if (ranks > coarse_cells) error stop "there are more ranks than cells"
    first = rank*coarse_cells/ranks
    part%comm = comm
    part%left = modulo(rank - 1, ranks)
    part%right = modulo(rank + 1, ranks)
    part%cells = (rank + 1)*coarse_cells/ranks - first
    allocate (part%x, source=[((first*fine_per_coarse + i)*dx, i=1, part%cells*fine_per_coarse)])
    allocate (part%u, source=sin(3*two_pi*part%x)/2)
  end function decompose

  !> The field with `width` values from each neighbour.
  function with_halo(part, field, width) result(wide)
    type(subdomain), intent(in) :: part
    real(wp), intent(in) :: field(:)
    integer, intent(in) :: width
    real(wp) :: wide(size(field) + 2*width)
    real(wp) :: edge(width), from_left(width), from_right(width)
    edge = field(size(field) - width + 1:)
    call MPI_Sendrecv(edge, width, MPI_REAL8, part%right, 0, from_left, width, MPI_REAL8, &
                      part%left, 0, part%comm, MPI_STATUS_IGNORE)
    edge = field(:width)
    call MPI_Sendrecv(edge, width, MPI_REAL8, part%left, 1, from_right, width, MPI_REAL8, &
                      part%right, 1, part%comm, MPI_STATUS_IGNORE)
    wide = [from_left, field, from_right]
  end function with_halo

  !> Takes as many Euler steps as one exchange of halos allows.
  subroutine advance(part)
    type(subdomain), intent(inout) :: part
    real(wp), dimension(size(part%u) + 2*fine_per_coarse) :: u, forcing
    integer :: step, i
    u = with_halo(part, part%u, fine_per_coarse)
    forcing = [((nint(part%x(1)/dx) + i - 1 - fine_per_coarse)*dx, i=1, size(u))]
    forcing = 4*sin(3*two_pi*forcing - 5*part%time) + 3*cos(2*two_pi*forcing + 3*part%time)
    do step = 1, fine_per_coarse
      u = u + dt*(forcing - (eoshift(u, 1)**2 - eoshift(u, -1)**2)/(4*dx) &
                  + viscosity*(eoshift(u, 1) - 2*u + eoshift(u, -1))/dx**2)
    end do
    part%u = u(fine_per_coarse + 1:size(u) - fine_per_coarse)
    part%time = part%time + fine_per_coarse*dt
  end subroutine advance

  !> What a coarse model sees, the jumps to both neighbours, and the stress that it misses.
  subroutine coarsen(part, jumps, stress)
    type(subdomain), intent(in) :: part
    real(wp), intent(out) :: jumps(:, :), stress(:, :)  ! (cells, 2) and (cells, 1)
    real(wp) :: fine(fine_per_coarse, part%cells), coarse(0:part%cells + 1)
    fine = reshape(part%u, shape(fine))
    coarse = with_halo(part, sum(fine, dim=1)/fine_per_coarse, 1)
    associate (own => coarse(1:part%cells))
      jumps(:, 1) = own - coarse(:part%cells - 1)
      jumps(:, 2) = coarse(2:) - own
      stress(:, 1) = sum(fine**2, dim=1)/fine_per_coarse - own**2
    end associate
  end subroutine coarsen

end module decomposed_burgers
