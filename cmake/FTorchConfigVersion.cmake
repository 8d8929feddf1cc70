# find_package(FTorch <version>) asks for a version of FTorch's interface: 1.x and 2.x are served.
set(PACKAGE_VERSION 2.0.0)
if(NOT PACKAGE_FIND_VERSION_MAJOR GREATER 2)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
