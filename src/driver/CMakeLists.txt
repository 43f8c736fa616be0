pirc_library(driver
  SOURCES append_argmax.cpp compile.cpp cuda_options.cpp depfile.cpp input_sizes.cpp
          intermediates.cpp pass_list.cpp pipeline.cpp select_outputs.cpp
          rank_check.cpp ranks.cpp
  USES frontend passes codegen loader)
include(link.cmake)
