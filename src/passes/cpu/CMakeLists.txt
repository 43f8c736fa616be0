pirc_library(
  SOURCES
    chain_kernels.cpp mark_small_pairs.cpp round_factors.cpp use_winograd.cpp
    widen_collectives.cpp winograd_filter.cpp
  USES passes/generic)
