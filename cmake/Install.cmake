# The install of libftorch, with its modules, header, CMake package and pkg-config file.
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Folder of libraries in the prefix")
include(GNUInstallDirs)

set(module_folder "${CMAKE_INSTALL_INCLUDEDIR}/ftorch")
set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/FTorch")
# pkg-config escapes spaces only in paths that start from the variable `prefix`.
file(RELATIVE_PATH prefix_from_pc "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
file(RELATIVE_PATH lib_from_prefix "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_LIBDIR}")

install(TARGETS ftorch EXPORT FTorchTargets INCLUDES DESTINATION "${module_folder}")
install(DIRECTORY "${PROJECT_BINARY_DIR}/modules/" DESTINATION "${module_folder}"
        FILES_MATCHING PATTERN "*.mod")
install(DIRECTORY include/ DESTINATION "${module_folder}")

if(FTORCH_HAS_MPI)
  install(TARGETS ftorch_mpi EXPORT FTorchTargets)
  configure_file(cmake/ftorch-mpi.pc.in ftorch-mpi.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/ftorch-mpi.pc"
          DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endif()
install(EXPORT FTorchTargets NAMESPACE FTorch:: DESTINATION "${package_folder}")

if(BUILD_SHARED_LIBS)
  set(static_flags "")
else()
  set(static_flags "${FTORCH_RUNTIME_FLAGS}")
  string(APPEND static_flags " -L\"${Libtorch_LIBRARY_DIR}\" -Wl,-rpath,\"${Libtorch_LIBRARY_DIR}\"")
  string(APPEND static_flags " -ltorch_cpu -lc10 -lstdc++ -ldl ${OpenMP_CXX_FLAGS}")
endif()
configure_file(cmake/ftorch.pc.in ftorch.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/ftorch.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
configure_file(cmake/FTorchConfig.cmake.in package/FTorchConfig.cmake @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/package/FTorchConfig.cmake" cmake/FTorchConfigVersion.cmake
              cmake/FTorchMpi.cmake DESTINATION "${package_folder}")
