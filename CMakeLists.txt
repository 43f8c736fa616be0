cmake_minimum_required(VERSION 3.25)
project(pirc VERSION 0.2.0 LANGUAGES C CXX
  DESCRIPTION "Ahead-of-time compiler for PaddlePaddle programs")

option(PIRC_TESTS "Build the unit tests" OFF)
option(PIRC_PYTHON "Build the Python package, which needs nanobind" OFF)
option(PIRC_WERROR "Treat compiler warnings as errors" OFF)
set(PIRC_SANITIZER "" CACHE STRING "With Clang: thread, address (with UBSan), or fuzzer (with both)")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE -O2)
set(CMAKE_C_FLAGS_RELEASE -O2)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${PIRC_WERROR})
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 warns falsely about `"text" + std::string` (GCC bug 105329).
  add_compile_options(-Wno-restrict)
endif()
# An index out of range stops the compiler, and so never turns into wrong code.
add_compile_definitions(_GLIBCXX_ASSERTIONS)
if(PIRC_SANITIZER)
  set(sanitizers_thread thread)
  set(sanitizers_address address,undefined)
  set(sanitizers_fuzzer address,undefined,fuzzer-no-link)
  set(sanitize -fsanitize=${sanitizers_${PIRC_SANITIZER}})
  add_compile_options(${sanitize} -fno-sanitize-recover=all -gline-tables-only)
  add_link_options(${sanitize})
  # GCC's library uses what it deprecates, which Clang then reports.
  add_compile_options(-Wno-deprecated-declarations)
endif()

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Protobuf REQUIRED)
find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19/lib/cmake/llvm)
find_package(LLD REQUIRED CONFIG HINTS "${LLVM_DIR}/../lld")
find_package(ZLIB REQUIRED)
# Debian's CMake package of libzip fails unless its tools are installed too.
find_library(PIRC_LIBZIP zip REQUIRED)

add_library(pirc_llvm INTERFACE)
target_include_directories(pirc_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(pirc_llvm INTERFACE LLVM)
# LLD comes with its library, and links the tool several times as fast as GNU ld.
add_link_options(-fuse-ld=lld "-B${LLVM_TOOLS_BINARY_DIR}")

if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  find_program(PIRC_AARCH64_CC aarch64-linux-gnu-gcc DOC "Builds the runtime for AArch64")
  set(PIRC_AARCH64_RUNTIME "${PROJECT_BINARY_DIR}/aarch64-linux-gnu/libpirc_runtime.a")
  if(NOT PIRC_AARCH64_CC)
    message(STATUS "No aarch64-linux-gnu-gcc: for AArch64, pirc will write .o, but not .a or .so")
  endif()
endif()

include(cmake/PircLibrary.cmake)
# From the bottom up: a layer may use only those before it.
foreach(layer
    runtime runtime/abi support symbolic ir target target/names
    ops ops/paddle frontend shapes ranks analysis plan
    passes/interface passes/generic passes/cpu passes/cuda
    grad grad/paddle custom
    codegen/body codegen/llvm codegen/cpu/loop codegen/cpu codegen/cuda codegen/host codegen
    loader link driver quantize/samples quantize)
  add_subdirectory(src/${layer})
endforeach()
add_subdirectory(cli)
if(PIRC_SANITIZER)
  # Optimising instrumented code takes very long, so only the layers that do most work are.
  foreach(layer runtime support symbolic)
    target_compile_options(pirc_${layer} PRIVATE -O1)
  endforeach()
endif()
if(PIRC_PYTHON)
  add_subdirectory(python)
endif()

include(cmake/Install.cmake)

if(PIRC_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
