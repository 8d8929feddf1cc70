# Assembles the package in python/ of the build folder. The wheel is a copy of it.
find_package(Python 3.15 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m pybind11 --cmakedir
                OUTPUT_VARIABLE pybind11_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(pybind11 CONFIG REQUIRED)

set(package "${PROJECT_BINARY_DIR}/python/ftorch_optim")

add_library(ftorch_c SHARED)
ftorch_add_core(ftorch_c)
target_include_directories(ftorch_c INTERFACE "${PROJECT_SOURCE_DIR}/include")

pybind11_add_module(_bridge NO_EXTRAS ../bridge/bridge.cpp)
target_compile_features(_bridge PRIVATE cxx_std_20)
target_link_libraries(_bridge PRIVATE ftorch_c Libtorch::cpu
                                      "${Libtorch_LIBRARY_DIR}/libtorch_python.so")

# Fortran programs load libftorch_c without Python: it looks in conda's lib, then in pip's torch,
# then where torch was at build time, unless that was pip's temporary environment.
set(torch_folders "$ORIGIN/../../../.." "$ORIGIN/../../torch/lib")
if(NOT Libtorch_LIBRARY_DIR MATCHES "/pip-build-env-")
  list(APPEND torch_folders ${FTORCH_TORCH_RPATH})
endif()
set_target_properties(ftorch_c PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}/lib"
                                          INSTALL_RPATH "${torch_folders}")
set_target_properties(_bridge PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}"
                                         INSTALL_RPATH "$ORIGIN/lib")

set(contents)
macro(stage source destination)
  add_custom_command(OUTPUT "${package}/${destination}" DEPENDS "${source}" VERBATIM
                     COMMAND "${CMAKE_COMMAND}" -E copy "${source}" "${package}/${destination}")
  list(APPEND contents "${package}/${destination}")
endmacro()

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
     *.py *.pyi py.typed)
foreach(file IN LISTS files)
  stage("${CMAKE_CURRENT_SOURCE_DIR}/${file}" "${file}")
endforeach()
file(GLOB_RECURSE templates CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.fypp)
foreach(template IN LISTS templates)
  string(REGEX REPLACE "\\.fypp$" "" file "${template}")
  ftorch_expand("${package}/${file}" "${CMAKE_CURRENT_SOURCE_DIR}/${template}" --no-folding)
  list(APPEND contents "${package}/${file}")
endforeach()
foreach(module IN LISTS FTORCH_FORTRAN_MODULES ITEMS ftorch_mpi)
  stage("${PROJECT_BINARY_DIR}/fortran/${module}.F90" "fortran/${module}.F90")
endforeach()
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/include"
     "${PROJECT_SOURCE_DIR}/include/*.h")
foreach(header IN LISTS headers)
  stage("${PROJECT_SOURCE_DIR}/include/${header}" "include/ftorch/${header}")
endforeach()
foreach(file IN ITEMS FTorchConfigVersion.cmake FTorchMpi.cmake)
  stage("${PROJECT_SOURCE_DIR}/cmake/${file}" "lib/cmake/FTorch/${file}")
endforeach()
stage("${PROJECT_SOURCE_DIR}/cmake/FTorchFortranFlags.cmake"
      lib/cmake/FTorch/FTorchFortranFlags.cmake)
configure_file(_build.py.in "${package}/_build.py" @ONLY)
configure_file(../../cmake/WheelConfig.cmake.in "${package}/lib/cmake/FTorch/FTorchConfig.cmake"
               @ONLY)
add_custom_target(ftorch_python ALL DEPENDS ${contents})
add_dependencies(ftorch_python ftorch_fortran_sources ftorch_c _bridge)

if(SKBUILD)
  install(DIRECTORY "${package}" DESTINATION . PATTERN "*.so" EXCLUDE)
  install(TARGETS ftorch_c DESTINATION ftorch_optim/lib)
  install(TARGETS _bridge DESTINATION ftorch_optim)
endif()
