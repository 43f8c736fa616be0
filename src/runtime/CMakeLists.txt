# This folder also builds by itself, which is how the runtime is cross-compiled:
#   cmake -S src/runtime -B build-arm64 -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc
cmake_minimum_required(VERSION 3.25)
project(pirc_runtime LANGUAGES C)

include(parts.cmake)

# For each operating system: its file for os/os.h, the parts that it can have, and its libraries.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  set(os_source os/linux.c)
  set(os_parts ${pirc_runtime_parts})
  set(os_libraries m pthread ${CMAKE_DL_LIBS})
else()
  message(FATAL_ERROR "pirc's runtime does not support ${CMAKE_SYSTEM_NAME}: os/ has no file for it")
endif()

add_library(pirc_runtime STATIC ${os_source} ${pirc_runtime_core})
foreach(part IN LISTS os_parts)
  target_sources(pirc_runtime PRIVATE ${pirc_runtime_part_${part}})
endforeach()
target_include_directories(pirc_runtime PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}/include")
target_link_libraries(pirc_runtime INTERFACE ${os_libraries})
# Protected: a user's shared library calls its own runtime, whatever else the process has loaded.
target_compile_options(pirc_runtime PRIVATE -O2 -Wall -Wextra -Wshadow -fvisibility=protected)
# Their time goes into calls of the system or of NVIDIA's libraries, so they are built for size.
set_source_files_properties(
  core/caches.c core/describe.c core/lifetime.c core/process.c parts/print.c
  cuda/cuda_blas.c cuda/cuda_device.c cuda/cuda_dnn.c cuda/cuda_loading.c
  PROPERTIES COMPILE_OPTIONS -Os)
if(CMAKE_C_LIBRARY_ARCHITECTURE MATCHES aarch64)
  # Outlined atomics are in libgcc, which pirc does not have when it links a shared library.
  target_compile_options(pirc_runtime PRIVATE -mno-outline-atomics)
endif()
set_target_properties(pirc_runtime PROPERTIES
  C_STANDARD 11
  UNITY_BUILD OFF
  POSITION_INDEPENDENT_CODE ON)

if(NOT PROJECT_IS_TOP_LEVEL)
  set_target_properties(pirc_runtime PROPERTIES ARCHIVE_OUTPUT_DIRECTORY "${pirc_BINARY_DIR}")
  # The runtime with all its headers, for the command, the Python package and the tests. No layer of
  # the compiler may link it.
  set(view "${pirc_BINARY_DIR}/layers/runtime/src")
  file(MAKE_DIRECTORY "${view}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${view}/runtime" SYMBOLIC)
  add_library(pirc_runtime_internals INTERFACE)
  target_include_directories(pirc_runtime_internals INTERFACE "${view}")
  target_link_libraries(pirc_runtime_internals INTERFACE pirc_runtime)
endif()
