add_executable(pirc
  bench.cpp commands.cpp main.cpp ops.cpp run.cpp session.cpp shapes.cpp timing.cpp)
target_link_libraries(pirc PRIVATE
  pirc_driver pirc_shapes pirc_runtime pirc_object_format
  CLI11::CLI11 nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
set_target_properties(pirc PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
# CLI11 is slow to optimise, and parsing a command line is not.
set_source_files_properties(main.cpp PROPERTIES
  COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS PIRC_VERSION="${PROJECT_VERSION}")
