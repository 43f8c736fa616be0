add_library(fuzzed_readers STATIC op_program.cpp readers.cpp)
target_include_directories(fuzzed_readers PUBLIC .)
target_link_libraries(fuzzed_readers PUBLIC pirc_quantize_samples pirc_runtime_internals)
target_compile_options(fuzzed_readers PRIVATE -O0)

if(NOT PIRC_SANITIZER STREQUAL fuzzer)
  target_link_libraries(fuzzed_readers PUBLIC pirc_driver)
  add_executable(random_call random_call.cpp)
  target_link_libraries(random_call PRIVATE fuzzed_readers)
  # Not built, but so the linter knows their flags.
  add_library(fuzzer OBJECT EXCLUDE_FROM_ALL fuzzer.cpp kept_composites.cpp)
  target_link_libraries(fuzzer PRIVATE fuzzed_readers)
  return()
endif()

# The driver up to the code generator, which would double the time of an instrumented build.
set(pipeline integer_survey.cpp pass_list.cpp pipeline.cpp)
list(TRANSFORM pipeline PREPEND "${PROJECT_SOURCE_DIR}/src/driver/")
add_library(driver_pipeline STATIC ${pipeline} kept_composites.cpp)
target_include_directories(driver_pipeline PUBLIC "${PROJECT_BINARY_DIR}/layers/driver/src")
target_link_libraries(driver_pipeline PUBLIC
  pirc_custom pirc_passes_cpu pirc_passes_cuda pirc_passes_interface pirc_ranks)
target_link_libraries(fuzzed_readers PUBLIC driver_pipeline)

target_compile_options(pirc_ir PRIVATE -O1)

add_executable(fuzzer fuzzer.cpp)
target_link_libraries(fuzzer PRIVATE fuzzed_readers)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
