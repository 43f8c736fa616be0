pirc_library(ops
  SOURCES
    builder.cpp builtin.cpp control_flow.cpp control_flow_builders.cpp inference.cpp
    registry.cpp scalar_fold.cpp
    scalar_op.cpp stack.cpp state.cpp
    prim/call.cpp prim/collectives.cpp prim/concat.cpp prim/external.cpp prim/indexing.cpp
    prim/contractions.cpp prim/define.cpp prim/elementwise.cpp prim/require.cpp
    prim/float_sizes.cpp prim/index_maps.cpp prim/random.cpp prim/reductions.cpp prim/sources.cpp
    paddle/activations.cpp
    paddle/arithmetic.cpp
    paddle/attention.cpp
    paddle/binary.cpp
    paddle/boxes.cpp
    paddle/call.cpp
    paddle/communication.cpp
    paddle/convolutions.cpp
    paddle/creation.cpp
    paddle/cumulative.cpp
    paddle/declaration.cpp
    paddle/diagonals.cpp
    paddle/einsum.cpp
    paddle/families.cpp
    paddle/flow.cpp
    paddle/gathering.cpp
    paddle/indexing.cpp
    paddle/interpolation.cpp
    paddle/inversion.cpp
    paddle/logic.cpp
    paddle/losses.cpp
    paddle/manipulation.cpp
    paddle/math.cpp
    paddle/matmul.cpp
    paddle/normalization.cpp
    paddle/padding.cpp
    paddle/patches.cpp
    paddle/pipelines.cpp
    paddle/pooling.cpp
    paddle/printing.cpp
    paddle/quantization.cpp
    paddle/ragged.cpp
    paddle/random.cpp
    paddle/rearrangement.cpp
    paddle/recurrent.cpp
    paddle/reductions.cpp
    paddle/regions.cpp
    paddle/reshape.cpp
    paddle/sampling.cpp
    paddle/scattering.cpp
    paddle/selection.cpp
    paddle/shuffles.cpp
    paddle/signature.cpp
    paddle/slicing.cpp
    paddle/sorting.cpp
    paddle/spatial.cpp
    paddle/special_functions.cpp
    paddle/stored_values.cpp
    paddle/suppression.cpp
    paddle/vector_norms.cpp
    paddle/viterbi.cpp
  USES ir)
target_link_libraries(pirc_ops PRIVATE pirc_object_format)
