pirc_library(
  SOURCES
    chain_kernels.cpp mark_small_pairs.cpp move_levels.cpp round_factors.cpp round_in_floats.cpp
    scatter_counts.cpp
    use_integers.cpp use_winograd.cpp widen_collectives.cpp winograd_filter.cpp
    convolve_tokens.cpp sum_products.cpp
  USES passes/generic)
