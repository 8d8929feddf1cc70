# ftorch_set_fortran_flags(<target>) lets a target compile the library's Fortran 2018 sources,
# whatever standard a parent project asks for.
function(ftorch_set_fortran_flags target)
  if(CMAKE_Fortran_COMPILER_ID STREQUAL "GNU")
    set(flags -std=f2018)
  elseif(CMAKE_Fortran_COMPILER_ID STREQUAL "LLVMFlang" AND CMAKE_Fortran_COMPILER_VERSION VERSION_LESS 20)
    set(flags "SHELL:-mmlir -allow-assumed-rank")
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:Fortran>:${flags}>")
endfunction()
