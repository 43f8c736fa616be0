pirc_library(passes
  SOURCES
    assign_layouts.cpp blocks.cpp buffers.cpp chain_kernels.cpp collective_passes.cpp
    complete_control_flow.cpp copies.cpp decompose.cpp eliminate.cpp exact_uses.cpp
    fold_constants.cpp fold_scales.cpp fuse.cpp fusion_plan.cpp kernel_op.cpp layout.cpp
    library_calls.cpp lower_conv_transpose.cpp memory_plan.cpp pack_weights.cpp simplify.cpp
    split_reductions.cpp typical_sizes.cpp update_state_in_place.cpp use_winograd.cpp widen_late.cpp
    winograd_filter.cpp
  USES ops)
