add_executable(fortran_bench fortran/timing.f90 fortran/network.f90 fortran/optimizer_step.f90
                             fortran/main.f90)
target_link_libraries(fortran_bench PRIVATE FTorch::ftorch)

# Times the C ABI, and plain libtorch as the peer that stands for FTorch.
add_executable(cpp_bench cpp/main.cpp cpp/network.cpp cpp/optimizer_step.cpp)
target_compile_features(cpp_bench PRIVATE cxx_std_20)
target_link_libraries(cpp_bench PRIVATE FTorch::ftorch Libtorch::cpu)
target_include_directories(cpp_bench SYSTEM PRIVATE
                           "${Libtorch_INCLUDE_DIR}/torch/csrc/api/include")

add_custom_target(benchmarks DEPENDS fortran_bench cpp_bench)
