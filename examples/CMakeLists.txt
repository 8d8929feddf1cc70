# Callers may hold themselves to Fortran 2008.
add_compile_options("$<$<Fortran_COMPILER_ID:GNU>:-std=f2008>")

# Each folder is one program.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */*.f90)
list(TRANSFORM folders REPLACE "/.*" "")
list(REMOVE_DUPLICATES folders)
if(NOT FTORCH_HAS_MPI)
  list(FILTER folders EXCLUDE REGEX "^mpi_")
endif()
foreach(example IN LISTS folders)
  file(GLOB sources ${example}/*.f90)
  add_executable(${example} ${sources})
  target_link_libraries(${example} PRIVATE FTorch::ftorch)
  if(example MATCHES "^mpi_")
    target_link_libraries(${example} PRIVATE FTorch::mpi)
    target_compile_options(${example} PRIVATE -std=f2018)  # as mpi_f08 itself needs
  endif()
  set_target_properties(${example} PROPERTIES Fortran_MODULE_DIRECTORY ${example}_modules)
endforeach()
