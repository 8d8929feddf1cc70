# ftorch_expand(<output> <template> [fypp options]) expands a template that may read ftorch.h.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
execute_process(COMMAND "${Python_EXECUTABLE}" -c "import fypp"
                RESULT_VARIABLE _fypp_missing ERROR_QUIET)
if(_fypp_missing)
  message(FATAL_ERROR "${Python_EXECUTABLE} has no fypp. Run: ${Python_EXECUTABLE} -m pip install fypp")
endif()

function(ftorch_expand output template)
  cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH root)
  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${Python_EXECUTABLE}" -B -m fypp --create-parents --line-length=100
            --folding-mode=smart -M "${root}/codegen" -m header -m interop -I "${root}/fortran"
            ${ARGN} "${template}" "${output}"
    DEPENDS "${template}" "${root}/include/ftorch.h" "${root}/fortran/common.fypp"
            "${root}/codegen/header.py" "${root}/codegen/interop.py"
    VERBATIM)
endfunction()
