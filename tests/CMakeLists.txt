# pytest runs all of these, and first writes the models and PyTorch values that they read.
link_libraries(FTorch::ftorch)
add_compile_options("$<$<COMPILE_LANGUAGE:Fortran>:-Wno-compare-reals>")

add_library(test_support STATIC programs/test_support.f90)
target_include_directories(test_support INTERFACE "${CMAKE_CURRENT_BINARY_DIR}")
foreach(program lifetime soak stops threads)
  add_executable(${program} programs/${program}.f90)
  target_link_libraries(${program} PRIVATE test_support)
endforeach()
target_compile_options(lifetime PRIVATE -Wno-aliasing)  # it tests `c = c`
target_compile_options(threads PRIVATE -fopenmp -ffpe-trap=invalid,zero,overflow)
target_link_options(threads PRIVATE -fopenmp)

ftorch_expand("${CMAKE_CURRENT_BINARY_DIR}/parity_driver.f90"
              "${CMAKE_CURRENT_SOURCE_DIR}/programs/parity_driver.fypp")
add_library(parity_driver SHARED "${CMAKE_CURRENT_BINARY_DIR}/parity_driver.f90")

add_executable(c_client programs/c_client.c)
target_compile_options(c_client PRIVATE -std=c99 -pedantic)

cmake_path(GET Python_EXECUTABLE PARENT_PATH python_bin)
file(GLOB pfunit_prefix "${python_bin}/../PFUNIT-*")
if(pfunit_prefix)
  add_subdirectory(pfunit)
endif()
