# The CUDA back end. It needs no toolkit to build.
pirc_library(
  SOURCES
    body_reductions.cpp
    body_writer.cpp
    composites.cpp
    generate.cpp
    grouped_factor.cpp
    index_bounds.cpp
    index_printer.cpp
    kernel_writer.cpp
    merge_sort.cpp
    narrow_indices.cpp
    nvrtc.cpp
    schedule.cpp
    schedule_attention.cpp
    schedule_call.cpp
    schedule_concat.cpp
    schedule_depthwise.cpp
    schedule_map.cpp
    schedule_matmul.cpp
    schedule_pool_chain.cpp
    schedule_recurrence.cpp
    schedule_scan.cpp
    schedule_scatter.cpp
    sequence.cpp
    syntax.cpp
    task_grid.cpp
    tiling.cpp
    transpose.cpp
  USES codegen/body)
target_include_directories(pirc_codegen_cuda SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(pirc_codegen_cuda PRIVATE ${CMAKE_DL_LIBS})

# The headers that the kernels include become strings in device_headers.h.
set(device_headers "")
foreach(header
    ../../runtime/abi/algorithms/overlap.h
    ../../runtime/abi/algorithms/philox.h
    ../../runtime/abi/algorithms/twister.h
    ../../runtime/abi/device_scratch.h
    device/arithmetic.cuh
    device/attention.cuh
    device/attention_forms.cuh
    device/attention_operands.cuh
    device/blocked_sum.cuh
    device/calls.cuh
    device/column_totals.cuh
    device/depthwise.cuh
    device/division.cuh
    device/elements.cuh
    device/few_rows.cuh
    device/grid.cuh
    device/groups.cuh
    device/hardware.cuh
    device/plain_tile.cuh
    device/recurrence.cuh
    device/scan.cuh
    device/scatter.cuh
    device/sort.cuh
    device/split_reduction.cuh
    device/tensor_cores.cuh
    device/tensor_tile.cuh
    device/thread_groups.cuh
    device/tile_loaders.cuh
    device/tiles.cuh)
  cmake_path(GET header FILENAME name)
  file(READ ${header} text)
  string(APPEND device_headers "{\"${name}\", R\"header(${text})header\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
endforeach()
configure_file(device_headers.h.in device_headers.h @ONLY)
