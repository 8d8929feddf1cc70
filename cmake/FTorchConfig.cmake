include("${CMAKE_CURRENT_LIST_DIR}/FTorchTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/FTorchMpi.cmake")
