# Of the driver it takes one file, which spares the instrumented build all of the code generator.
add_executable(fuzzer fuzzer.cpp readers.cpp ../../src/driver/input_sizes.cpp)
target_include_directories(fuzzer PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(fuzzer PRIVATE pirc_frontend pirc_runtime)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
