# The stand-ins for NVIDIA's driver and libraries, under the real ones' names, in build/stand-in.
find_package(CUDAToolkit 12)
find_path(PIRC_CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NOT CUDAToolkit_FOUND OR NOT PIRC_CUDNN_INCLUDE_DIR)
  message(WARNING "The CUDA Toolkit or cuDNN is missing, so the CUDA back end will not be tested")
  return()
endif()
find_package(Boost REQUIRED COMPONENTS context)

add_library(pirc_nvidia_headers INTERFACE)
target_include_directories(pirc_nvidia_headers SYSTEM INTERFACE
  ${CUDAToolkit_INCLUDE_DIRS} "${PIRC_CUDNN_INCLUDE_DIR}")

# pirc_stand_in(<library> <version> <source>...)
function(pirc_stand_in library version)
  list(TRANSFORM ARGN PREPEND stand_in/)
  add_library(stand_in_${library} SHARED ${ARGN})
  target_link_libraries(stand_in_${library} PRIVATE pirc_nvidia_headers)
  set_target_properties(stand_in_${library} PROPERTIES
    OUTPUT_NAME ${library} SOVERSION ${version}
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/stand-in")
endfunction()

pirc_stand_in(cuda 1 driver.cpp memory.cpp threads.cpp)
target_link_libraries(stand_in_cuda PRIVATE Boost::context fmt::fmt ${CMAKE_DL_LIBS})
pirc_stand_in(cublasLt ${CUDAToolkit_VERSION_MAJOR} cublaslt.cpp)
pirc_stand_in(cudnn 9 cudnn.cpp)
target_link_libraries(stand_in_cublasLt PRIVATE stand_in_cuda)
target_link_libraries(stand_in_cudnn PRIVATE stand_in_cuda)

add_library(cuda_interfaces_test OBJECT interfaces_test.cpp)
target_link_libraries(cuda_interfaces_test PRIVATE pirc_nvidia_headers pirc_object_format)

# scripts/test puts NCCL there.
set(cache "$ENV{HOME}/.cache")
if(DEFINED ENV{XDG_CACHE_HOME})
  set(cache "$ENV{XDG_CACHE_HOME}")
endif()
file(GLOB nccl_folders "${cache}/pirc/nccl/lib/*/site-packages/nvidia/nccl/include")
find_path(PIRC_NCCL_INCLUDE_DIR nccl.h HINTS ${nccl_folders} ${CUDAToolkit_INCLUDE_DIRS})
if(NOT PIRC_NCCL_INCLUDE_DIR)
  message(WARNING "nccl.h is missing, so the tests of collectives on GPUs will fail")
  return()
endif()
pirc_stand_in(nccl 2 nccl.cpp ../nccl_interface_test.cpp)
target_include_directories(stand_in_nccl SYSTEM PRIVATE "${PIRC_NCCL_INCLUDE_DIR}")
target_link_libraries(stand_in_nccl PRIVATE stand_in_cuda pirc_object_format fmt::fmt)
