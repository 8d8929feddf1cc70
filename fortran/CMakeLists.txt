# In dependency order, which the wheel's users need to compile them by hand.
file(GLOB templates CONFIGURE_DEPENDS *.fypp)
execute_process(COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/codegen/fortran_order.py"
                OUTPUT_VARIABLE modules COMMAND_ERROR_IS_FATAL ANY)

set(sources)
foreach(module IN LISTS modules)
  list(APPEND sources "${CMAKE_CURRENT_BINARY_DIR}/${module}.F90")
  ftorch_expand("${CMAKE_CURRENT_BINARY_DIR}/${module}.F90"
                "${CMAKE_CURRENT_SOURCE_DIR}/${module}.fypp")
endforeach()
set(mpi_source "${CMAKE_CURRENT_BINARY_DIR}/ftorch_mpi.F90")
ftorch_expand("${mpi_source}" "${CMAKE_CURRENT_SOURCE_DIR}/mpi/ftorch_mpi.fypp")
add_custom_target(ftorch_fortran_sources ALL DEPENDS ${sources} "${mpi_source}")
set(FTORCH_FORTRAN_MODULES ${modules} PARENT_SCOPE)
set(FTORCH_FORTRAN_SOURCES ${sources} PARENT_SCOPE)

if(NOT FTORCH_FORTRAN)
  return()
endif()

add_library(ftorch ${sources})
add_library(FTorch::ftorch ALIAS ftorch)
add_dependencies(ftorch ftorch_fortran_sources)
ftorch_add_core(ftorch)
set_target_properties(ftorch PROPERTIES Fortran_MODULE_DIRECTORY "${PROJECT_BINARY_DIR}/modules")
target_include_directories(ftorch PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/modules>"
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/modules")

# PyPI's torch 2.16 has an old libgfortran beside libtorch. The compiler's must be found first.
if(CMAKE_Fortran_COMPILER_ID STREQUAL "GNU" AND EXISTS "${Libtorch_LIBRARY_DIR}/libgfortran.so.5")
  execute_process(COMMAND "${CMAKE_Fortran_COMPILER}" -print-file-name=libgfortran.so
                  OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  file(REAL_PATH "${runtime}" runtime)
  cmake_path(GET runtime PARENT_PATH runtime_folder)
  set_target_properties(ftorch PROPERTIES BUILD_RPATH "${runtime_folder};${FTORCH_TORCH_RPATH}"
                                          INSTALL_RPATH "${runtime_folder};${FTORCH_TORCH_RPATH}")
  if(NOT BUILD_SHARED_LIBS)
    target_link_options(ftorch INTERFACE "LINKER:-rpath,${runtime_folder}")
    set(FTORCH_RUNTIME_FLAGS " -Wl,-rpath,\"${runtime_folder}\"" PARENT_SCOPE)
  endif()
endif()

# Lets a project that has not enabled C++ link a static libftorch with its Fortran compiler.
get_target_property(type ftorch TYPE)
if(type STREQUAL "STATIC_LIBRARY")
  set_target_properties(ftorch PROPERTIES LINKER_LANGUAGE Fortran)
  target_link_libraries(ftorch PRIVATE stdc++)
endif()
include(FTorchFortranFlags)
ftorch_set_fortran_flags(ftorch)

if(FTORCH_HAS_MPI)
  add_library(ftorch_mpi "${mpi_source}")
  add_library(FTorch::mpi ALIAS ftorch_mpi)
  add_dependencies(ftorch_mpi ftorch_fortran_sources)
  target_link_libraries(ftorch_mpi PUBLIC ftorch MPI::MPI_Fortran)
  set_target_properties(ftorch_mpi PROPERTIES
    Fortran_MODULE_DIRECTORY "${PROJECT_BINARY_DIR}/modules" EXPORT_NAME mpi
    INSTALL_RPATH "$ORIGIN" INSTALL_RPATH_USE_LINK_PATH ON)
  ftorch_set_fortran_flags(ftorch_mpi)
endif()
