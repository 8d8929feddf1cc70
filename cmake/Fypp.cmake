# ftorch_expand(<output> <template> [fypp options]) expands a template that may read ftorch.h.

find_package(Python 3.15 REQUIRED COMPONENTS Interpreter)
execute_process(COMMAND "${Python_EXECUTABLE}" -c "import fypp"
                RESULT_VARIABLE _fypp_missing ERROR_QUIET)
if(_fypp_missing)
  message(FATAL_ERROR "${Python_EXECUTABLE} has no fypp. Run: ${Python_EXECUTABLE} -m pip install fypp")
endif()

function(ftorch_expand output template)
  cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH root)
  file(GLOB helpers RELATIVE "${root}/codegen" "${root}/codegen/*.py")
  list(TRANSFORM helpers REPLACE "(.+)\\.py" "--module=\\1")
  file(GLOB inputs "${root}/include/ftorch/*.h" "${root}/codegen/*.py")
  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${Python_EXECUTABLE}" -B -m fypp --create-parents --line-length=100
            --folding-mode=smart -M "${root}/codegen" ${helpers} -I "${root}/fortran"
            ${ARGN} "${template}" "${output}.new"
    # An unchanged file keeps its date, and so is not compiled again.
    COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${output}.new" "${output}"
    COMMAND "${CMAKE_COMMAND}" -E rm "${output}.new"
    DEPENDS "${template}" "${root}/fortran/common.fypp" ${inputs}
    VERBATIM)
endfunction()
