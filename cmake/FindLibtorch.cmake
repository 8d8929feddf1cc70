# Defines Libtorch::cpu and Libtorch_VERSION. It links torch_cpu and c10 directly, because
# find_package(Torch) demands a CUDA toolkit whenever libtorch was built with CUDA.
#
# A libtorch on CMAKE_PREFIX_PATH (or at Libtorch_ROOT) wins over the one that Python has.

set(_roots ${Libtorch_ROOT} ${CMAKE_PREFIX_PATH})
# torch.utils.cmake_prefix_path and Torch_DIR point inside the installation.
foreach(_prefix IN LISTS CMAKE_PREFIX_PATH Torch_DIR)
  if(_prefix MATCHES "^(.*)/share/cmake(/Torch)?/?$")
    list(APPEND _roots "${CMAKE_MATCH_1}")
  endif()
endforeach()
if(Python_EXECUTABLE)
  execute_process(COMMAND "${Python_EXECUTABLE}" "${CMAKE_CURRENT_LIST_DIR}/locate_torch.py"
                  OUTPUT_VARIABLE _python_torch OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND _roots ${_python_torch})
endif()

find_library(Libtorch_CPU_LIBRARY torch_cpu PATHS ${_roots} PATH_SUFFIXES lib NO_DEFAULT_PATH)
find_library(Libtorch_CPU_LIBRARY torch_cpu)

if(Libtorch_CPU_LIBRARY)
  # conda's torch package holds links to the real files, which lie in the environment's prefix.
  file(REAL_PATH "${Libtorch_CPU_LIBRARY}" _library)
  cmake_path(GET _library PARENT_PATH Libtorch_LIBRARY_DIR)
  find_path(Libtorch_INCLUDE_DIR torch/headeronly/version.h
            PATHS "${Libtorch_LIBRARY_DIR}/../include" NO_DEFAULT_PATH)
endif()
if(Libtorch_INCLUDE_DIR)
  file(READ "${Libtorch_INCLUDE_DIR}/torch/headeronly/version.h" _header)
  string(REGEX MATCH "\"([0-9]+\\.[0-9]+\\.[0-9]+)" _ "${_header}")
  set(Libtorch_VERSION "${CMAKE_MATCH_1}")
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Libtorch
  REQUIRED_VARS Libtorch_CPU_LIBRARY Libtorch_INCLUDE_DIR VERSION_VAR Libtorch_VERSION
  REASON_FAILURE_MESSAGE
    "Set Python_EXECUTABLE to a Python that has torch, or CMAKE_PREFIX_PATH to a libtorch")

if(Libtorch_FOUND AND NOT TARGET Libtorch::cpu)
  set(Libtorch_LIBRARIES "${_library}" "${Libtorch_LIBRARY_DIR}/libc10.so")
  add_library(Libtorch::cpu INTERFACE IMPORTED)
  target_include_directories(Libtorch::cpu INTERFACE "${Libtorch_INCLUDE_DIR}")
  target_link_libraries(Libtorch::cpu INTERFACE ${Libtorch_LIBRARIES})
endif()
