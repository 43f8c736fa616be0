pirc_library(
  SOURCES
    assign_layouts.cpp collectives.cpp complete_control_flow.cpp copies.cpp cpu_storage.cpp
    decompose.cpp eliminate.cpp fold_constants.cpp fold_scales.cpp fuse.cpp fusion_plan.cpp
    kernel_groups.cpp lower_conv_transpose.cpp merge_matmuls.cpp merge_scales.cpp narrow_factors.cpp
    narrow_kernel.cpp narrow_storage.cpp pack_weights.cpp quantize_levels.cpp
    recognize_attention.cpp simplify.cpp split_reductions.cpp update_state_in_place.cpp
    pack_groups.cpp widen_late.cpp
    axes.cpp compose_layers.cpp hoist_invariants.cpp linear_layers.cpp resize_late.cpp
    select_early.cpp
    drop_unread.cpp expose_caches.cpp grow_in_place.cpp
  USES analysis)
