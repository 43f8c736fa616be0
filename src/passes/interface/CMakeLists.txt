pirc_library(
  SOURCES
    append_argmax.cpp input_sizes.cpp outputs.cpp state_pairs.cpp
  USES ops)
