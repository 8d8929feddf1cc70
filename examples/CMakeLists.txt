# Callers may hold themselves to Fortran 2008.
add_compile_options(-std=f2008)

add_executable(scale_vector scale_vector/scale_vector.f90)
target_link_libraries(scale_vector PRIVATE FTorch::ftorch)

add_executable(lorenz96 lorenz96/two_scale_model.f90 lorenz96/train_online.f90)
target_link_libraries(lorenz96 PRIVATE FTorch::ftorch)
