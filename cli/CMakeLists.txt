# The commands that execute a model stand apart: their Tensor is the runtime's, not the compiler's.
add_library(pirc_execution STATIC
  bench.cpp inputs.cpp local_ranks.cpp roofline.cpp run.cpp run_folders.cpp serve.cpp session.cpp
  target_flags.cpp timing.cpp)
target_link_libraries(pirc_execution PRIVATE
  pirc_driver pirc_target_names pirc_runtime_internals nlohmann_json::nlohmann_json)

add_executable(pirc commands.cpp faults.cpp main.cpp ops.cpp rank_shapes.cpp shapes.cpp)
target_link_libraries(pirc PRIVATE
  pirc_driver pirc_execution pirc_llvm pirc_quantize pirc_shapes
  CLI11::CLI11 nlohmann_json::nlohmann_json)
set_target_properties(pirc PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
# CLI11 is slow to optimise, and parsing a command line is not. But the linker takes this file's
# copies of inline functions for the whole compiler, so at -O0 they would slow every compilation.
set_source_files_properties(main.cpp PROPERTIES
  COMPILE_OPTIONS -O1 COMPILE_DEFINITIONS PIRC_VERSION="${PROJECT_VERSION}")
