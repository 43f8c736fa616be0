pirc_library(shapes
  SOURCES dump.cpp json_form.cpp text_form.cpp
  USES ops)
target_link_libraries(pirc_shapes PRIVATE nlohmann_json::nlohmann_json)
