# The C++ core, compiled once for both libftorch and the Python package.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cpp)
list(FILTER sources EXCLUDE REGEX "^bridge/")
# Parsing libtorch's headers takes most of the time, so each folder is compiled as one unit.
foreach(source IN LISTS sources)
  if(source MATCHES "^([a-z_/]+)/[a-z_0-9]+\\.cpp$")  # which leaves out x86/, with its own flags
    string(REPLACE "/" "_" folder "${CMAKE_MATCH_1}")
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP "${folder}")
  endif()
endforeach()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(graph/kernels/x86/avx2.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  set_source_files_properties(graph/kernels/x86/avx512.cpp PROPERTIES COMPILE_OPTIONS -mavx512f)
else()
  list(FILTER sources EXCLUDE REGEX "/x86/")
endif()
add_library(ftorch_core OBJECT ${sources})
target_compile_features(ftorch_core PRIVATE cxx_std_20)
target_include_directories(ftorch_core PRIVATE . ../include)
include(Json)
# libtorch's come first, since the other folder may be a conda prefix with another torch in it.
target_include_directories(ftorch_core SYSTEM PRIVATE "${Libtorch_INCLUDE_DIR}"
                                                      "${FTORCH_JSON_INCLUDE_DIR}")
target_link_libraries(ftorch_core PRIVATE Libtorch::cpu OpenMP::OpenMP_CXX)
set_target_properties(ftorch_core PROPERTIES CXX_VISIBILITY_PRESET hidden
                                             VISIBILITY_INLINES_HIDDEN ON
                                             UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
# Without contraction, a result doesn't depend on the instruction set, the layout or the threads.
target_compile_options(ftorch_core PRIVATE -fno-math-errno -fno-trapping-math -ffp-contract=off)
# A project that adds this one as a subdirectory often sets no build type.
target_compile_options(ftorch_core PRIVATE "$<$<CONFIG:>:-O3;-DNDEBUG>")

# conda's linker looks for an absolute run path inside its own sysroot, and so would not find pip's
# torch when it links a program. The second entry is the same folder, in a form that it follows.
string(REPEAT "/.." 32 to_root)
set(FTORCH_TORCH_RPATH "${Libtorch_LIBRARY_DIR}" "$ORIGIN${to_root}${Libtorch_LIBRARY_DIR}")
set(FTORCH_TORCH_RPATH "${FTORCH_TORCH_RPATH}" PARENT_SCOPE)

# ftorch_add_core(<library>) puts the core into a library.
set(FTORCH_CORE_LIBRARIES ${Libtorch_LIBRARIES} ${OpenMP_CXX_LIBRARIES} ${CMAKE_DL_LIBS})
set(FTORCH_CORE_LIBRARIES ${FTORCH_CORE_LIBRARIES} PARENT_SCOPE)
function(ftorch_add_core library)
  target_sources(${library} PRIVATE $<TARGET_OBJECTS:ftorch_core>)
  target_link_libraries(${library} PRIVATE ${FTORCH_CORE_LIBRARIES})
  target_link_options(${library} PRIVATE
                      "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
  set_target_properties(${library} PROPERTIES
                        BUILD_RPATH "${FTORCH_TORCH_RPATH}" INSTALL_RPATH "${FTORCH_TORCH_RPATH}"
                        LINK_DEPENDS "${PROJECT_SOURCE_DIR}/cmake/exports.map")
endfunction()
