file(GLOB pfunit_parts "${python_bin}/../FARGPARSE-*" "${python_bin}/../GFTL*")
list(APPEND CMAKE_PREFIX_PATH "${python_bin}/.." ${pfunit_prefix} ${pfunit_parts})
find_package(PFUNIT REQUIRED)

# pFUnit's generated code is not ours to keep free of warnings.
add_compile_options(-Wno-unused-variable -Wno-unused-dummy-argument -Wno-uninitialized)
add_pfunit_ctest(pfunit_tests
  TEST_SOURCES test_autograd.pf test_errors.pf test_loss.pf test_model.pf test_optim.pf
               test_tensor.pf test_utils.pf
  LINK_LIBRARIES FTorch::ftorch test_support)
