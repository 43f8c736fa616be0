pirc_library(driver
  SOURCES append_argmax.cpp compile.cpp cuda_options.cpp depfile.cpp differentiate.cpp
          input_sizes.cpp intermediates.cpp pass_list.cpp pipeline.cpp rank_check.cpp ranks.cpp
          ring_table.cpp select_outputs.cpp
  USES frontend grad custom codegen loader)
include(link.cmake)
