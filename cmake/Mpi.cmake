# Sets FTORCH_HAS_MPI, by FTORCH_MPI and by whether this Fortran compiler can use mpi_f08.
set(FTORCH_HAS_MPI OFF)
if(FTORCH_MPI)
  find_package(MPI QUIET COMPONENTS Fortran)
  if(MPI_Fortran_FOUND AND MPI_Fortran_HAVE_F08_MODULE)
    set(FTORCH_HAS_MPI ON)
  elseif(NOT FTORCH_MPI STREQUAL "AUTO")
    message(FATAL_ERROR "FTORCH_MPI is on, but no MPI with a module mpi_f08 for "
                        "${CMAKE_Fortran_COMPILER} was found. Set MPI_Fortran_COMPILER to its mpifort")
  endif()
endif()
message(STATUS "Building FTorch::mpi: ${FTORCH_HAS_MPI}")
