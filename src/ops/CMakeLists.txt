pirc_library(ops
  SOURCES
    builder.cpp builtin.cpp inference.cpp registry.cpp scalar_fold.cpp scalar_op.cpp
    prim/concat_gather.cpp prim/contractions.cpp prim/define.cpp prim/elementwise.cpp
    prim/index_maps.cpp prim/reductions.cpp prim/sources.cpp
    paddle/activations.cpp paddle/arithmetic.cpp paddle/call.cpp paddle/convolutions.cpp
    paddle/creation.cpp paddle/declaration.cpp paddle/interpolation.cpp paddle/manipulation.cpp
    paddle/matmul.cpp paddle/normalization.cpp paddle/pooling.cpp paddle/reductions.cpp
    paddle/signature.cpp paddle/spatial.cpp
  USES ir)
