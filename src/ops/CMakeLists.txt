pirc_library(
  SOURCES
    blocks.cpp builder.cpp builtin.cpp control_flow.cpp control_flow_builders.cpp inference.cpp
    kernel.cpp layout.cpp scalar_fold.cpp scalar_op.cpp stack.cpp state.cpp prim/call.cpp
    prim/collectives.cpp prim/concat.cpp prim/contractions.cpp prim/define.cpp prim/elementwise.cpp
    prim/external.cpp prim/float_sizes.cpp prim/index_maps.cpp prim/indexing.cpp prim/random.cpp
    prim/reductions.cpp prim/require.cpp prim/sources.cpp
    composite.cpp prim/attention.cpp prim/recurrence.cpp prim/round_to_levels.cpp
    cache.cpp prim/groups.cpp
  USES ir runtime/abi target)
