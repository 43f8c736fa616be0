protobuf_generate_cpp(proto_source proto_header program_desc.proto)
add_library(pirc_program_desc STATIC ${proto_source} ${proto_header})
target_include_directories(pirc_program_desc SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(pirc_program_desc PUBLIC protobuf::libprotobuf-lite)

pirc_library(
  SOURCES annotations.cpp file_kind.cpp found_files.cpp json.cpp legacy.cpp legacy_terms.cpp
          migration.cpp model_file.cpp ragged_arrays.cpp stopped_gradients.cpp translate.cpp weights.cpp
          quantized_weights.cpp written_weights.cpp
  USES ops/paddle)
target_link_libraries(pirc_frontend PRIVATE pirc_program_desc nlohmann_json::nlohmann_json)
