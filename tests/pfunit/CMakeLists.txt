file(GLOB pfunit_parts "${python_bin}/../FARGPARSE-*" "${python_bin}/../GFTL*")
list(APPEND CMAKE_PREFIX_PATH "${python_bin}/.." ${pfunit_prefix} ${pfunit_parts})
find_package(PFUNIT REQUIRED)

# pFUnit's generated code is not ours to keep free of warnings.
add_compile_options(-Wno-unused-variable -Wno-unused-dummy-argument -Wno-uninitialized)
file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.pf)
add_pfunit_ctest(pfunit_tests TEST_SOURCES ${sources} LINK_LIBRARIES FTorch::ftorch test_support)
