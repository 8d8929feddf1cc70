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
add_custom_target(ftorch_fortran_sources ALL DEPENDS ${sources})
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

# Lets a project that has not enabled C++ link a static libftorch with its Fortran compiler.
get_target_property(type ftorch TYPE)
if(type STREQUAL "STATIC_LIBRARY")
  set_target_properties(ftorch PROPERTIES LINKER_LANGUAGE Fortran)
  target_link_libraries(ftorch PRIVATE stdc++)
endif()
# Whatever standard a parent project asks for.
if(CMAKE_Fortran_COMPILER_ID STREQUAL "GNU")
  target_compile_options(ftorch PRIVATE -std=f2018)
endif()
