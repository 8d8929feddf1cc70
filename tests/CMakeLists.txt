# pytest runs all of these, and first writes the models and PyTorch values that they read.
link_libraries(FTorch::ftorch)
add_compile_options("$<$<COMPILE_LANG_AND_ID:Fortran,GNU>:-Wno-compare-reals>")

add_library(test_support STATIC programs/test_support.f90)
target_include_directories(test_support INTERFACE "${CMAKE_CURRENT_BINARY_DIR}")
file(GLOB programs CONFIGURE_DEPENDS programs/*.f90)
list(FILTER programs EXCLUDE REGEX "test_support.f90$")
foreach(source IN LISTS programs)
  cmake_path(GET source STEM program)
  add_executable(${program} "${source}")
  target_link_libraries(${program} PRIVATE test_support)
endforeach()
if(CMAKE_Fortran_COMPILER_ID STREQUAL "GNU")
  target_compile_options(lifetime PRIVATE -Wno-aliasing)  # it tests `c = c`
  target_compile_options(threads PRIVATE -ffpe-trap=invalid,zero,overflow)
endif()
target_compile_options(threads PRIVATE -fopenmp)
target_link_options(threads PRIVATE -fopenmp)

# Libraries through which pytest calls the Fortran interface.
file(GLOB drivers CONFIGURE_DEPENDS programs/*.fypp)
foreach(template IN LISTS drivers)
  cmake_path(GET template STEM driver)
  ftorch_expand("${CMAKE_CURRENT_BINARY_DIR}/${driver}.f90" "${template}")
  add_library(${driver} SHARED "${CMAKE_CURRENT_BINARY_DIR}/${driver}.f90")
endforeach()

if(FTORCH_HAS_MPI)
  add_executable(mpi_ranks mpi/ranks.f90)
  target_link_libraries(mpi_ranks PRIVATE test_support FTorch::mpi)
  add_executable(tour reach/tour.f90)
  target_link_libraries(tour PRIVATE test_support FTorch::mpi)
  target_link_options(tour PRIVATE "LINKER:-z,lazy")  # the test watches the loader
endif()

add_executable(c_client programs/c_client.c)
target_compile_options(c_client PRIVATE -std=c99 -pedantic)

cmake_path(GET Python_EXECUTABLE PARENT_PATH python_bin)
file(GLOB pfunit_prefix "${python_bin}/../PFUNIT-*")
if(pfunit_prefix)
  add_subdirectory(pfunit)
endif()
