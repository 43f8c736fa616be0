# The CUDA back end. It needs no toolkit to build.
set(cuda_sources
  body_writer.cpp generate.cpp kernel_writer.cpp nvrtc.cpp schedule.cpp schedule_accumulation.cpp
  schedule_depthwise.cpp schedule_map.cpp schedule_matmul.cpp spelling.cpp target.cpp)
list(TRANSFORM cuda_sources PREPEND cuda/)
add_library(pirc_codegen_cuda OBJECT ${cuda_sources})
target_include_directories(pirc_codegen_cuda PRIVATE
  $<TARGET_PROPERTY:pirc_codegen,INTERFACE_INCLUDE_DIRECTORIES>)
target_include_directories(pirc_codegen_cuda SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(pirc_codegen_cuda PRIVATE pirc_passes)
target_sources(pirc_codegen PRIVATE $<TARGET_OBJECTS:pirc_codegen_cuda>)
target_link_libraries(pirc_codegen PRIVATE ${CMAKE_DL_LIBS})

# The headers that the kernels include become strings in device_headers.h.
set(device_headers "")
foreach(header
    cuda/device/calls.cuh cuda/device/elements.cuh cuda/device/hardware.cuh cuda/device/teams.cuh
    cuda/device/tiles.cuh ../runtime/kernels/overlap.h ../runtime/kernels/philox.h
    ../runtime/kernels/twister.h)
  cmake_path(GET header FILENAME name)
  file(READ ${header} text)
  string(APPEND device_headers "{\"${name}\", R\"header(${text})header\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
endforeach()
configure_file(cuda/device_headers.h.in device_headers.h @ONLY)
