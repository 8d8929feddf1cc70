# Each file in fortran/ and cpp/ is a program that prints the seconds of one workload. Those in C++
# time the C ABI, and plain libtorch as the peer that stands for FTorch.
add_custom_target(benchmarks)
add_dependencies(benchmarks ode_calibration physics_informed solver_in_the_loop)
add_library(timing STATIC EXCLUDE_FROM_ALL timing.f90)
target_link_libraries(timing PUBLIC FTorch::ftorch)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" fortran/*.f90 cpp/*.cpp)
foreach(source IN LISTS sources)
  string(REGEX REPLACE "(.+)/(.+)\\..+" "\\1_\\2" program "${source}")
  add_executable(${program} EXCLUDE_FROM_ALL "${source}")
  add_dependencies(benchmarks ${program})
  target_include_directories(${program} PRIVATE . "${CMAKE_CURRENT_BINARY_DIR}")
  if(source MATCHES "^fortran/")
    target_link_libraries(${program} PRIVATE timing)
  else()
    target_compile_features(${program} PRIVATE cxx_std_20)
    target_link_libraries(${program} PRIVATE FTorch::ftorch Libtorch::cpu)
    target_include_directories(${program} SYSTEM PRIVATE
                               "${Libtorch_INCLUDE_DIR}/torch/csrc/api/include")
  endif()
endforeach()

if(FTORCH_HAS_MPI)
  add_executable(mpi_data_parallel EXCLUDE_FROM_ALL mpi/data_parallel.f90)
  add_dependencies(benchmarks mpi_data_parallel)
  target_include_directories(mpi_data_parallel PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
  target_link_libraries(mpi_data_parallel PRIVATE timing FTorch::mpi)
endif()
