pirc_library(
  SOURCES
    accumulators.cpp body_emitter.cpp body_reductions.cpp composites.cpp generate.cpp
    map_lanes.cpp materialize_terms.cpp prefetch.cpp schedule.cpp schedule_chain.cpp
    schedule_map.cpp schedule_transpose.cpp zip.cpp
    body_accesses.cpp narrow_indices.cpp schedule_tiles.cpp short_axes.cpp
    attention/attention_blocking.cpp attention/attention_task.cpp attention/few_rows.cpp
    attention/hidden_keys.cpp attention/many_rows.cpp attention/online_softmax.cpp
    attention/schedule_attention.cpp
    contraction/blocking.cpp contraction/contraction_stage.cpp contraction/pixel_run.cpp
    contraction/prefetching.cpp contraction/schedule_contraction.cpp contraction/tile_emitter.cpp
    contraction/tile_loops.cpp contraction/tile_shape.cpp contraction/tiling.cpp
    contraction/epilogue.cpp
    depthwise/depthwise_loops.cpp depthwise/interleave.cpp depthwise/schedule_depthwise.cpp
    depthwise/tap_blocks.cpp
    gemm/gemm_loops.cpp gemm/gemm_plan.cpp gemm/gemm_tile.cpp gemm/multiplier.cpp gemm/row_packer.cpp
    gemm/schedule_gemm.cpp
    inner_product/inner_product_loops.cpp inner_product/inner_product_plan.cpp
    inner_product/schedule_inner_product.cpp lane_product.cpp task_parts.cpp
    groups/group_multiplier.cpp groups/group_weights.cpp groups/rounded_rows.cpp
    groups/schedule_groups.cpp
    winograd/guard.cpp winograd/integer_plan.cpp winograd/integer_transforms.cpp
    winograd/patch_grid.cpp winograd/schedule_integer_winograd.cpp winograd/schedule_winograd.cpp
    winograd/transforms.cpp winograd/winograd_input.cpp winograd/winograd_output.cpp
  USES codegen/cpu/loop)
