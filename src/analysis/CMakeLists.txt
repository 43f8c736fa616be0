pirc_library(
  SOURCES
    exact_uses.cpp flat_graph.cpp index_maps.cpp intervals.cpp levels.cpp narrow_values.cpp
    growth.cpp row_ring.cpp triangles.cpp typical_sizes.cpp
  USES ops)
