pirc_library(codegen
  SOURCES
    chain.cpp codegen.cpp contraction.cpp header.cpp index_terms.cpp loop_builder.cpp
    loop_indices.cpp loop_ir.cpp point.cpp scalar_body.cpp scalarize.cpp step.cpp
    cpu/accumulators.cpp
    cpu/blocking.cpp cpu/body_emitter.cpp cpu/body_reductions.cpp cpu/kept_terms.cpp
    cpu/schedule.cpp cpu/schedule_chain.cpp cpu/schedule_contraction.cpp cpu/schedule_map.cpp
    cpu/schedule_winograd.cpp cpu/tile_emitter.cpp cpu/tile_shape.cpp cpu/winograd_guard.cpp
    cpu/winograd_transforms.cpp
    llvm/arithmetic.cpp llvm/host.cpp llvm/host_locals.cpp llvm/host_run.cpp llvm/kernels.cpp
    llvm/object.cpp llvm/size_emitter.cpp llvm/target.cpp llvm/transcendental.cpp
  USES passes)
target_link_libraries(pirc_codegen PRIVATE pirc_llvm pirc_object_format)
set_source_files_properties(llvm/host.cpp PROPERTIES
  COMPILE_DEFINITIONS PIRC_VERSION="${PROJECT_VERSION}")
# Its Value is pirc's, where that of its neighbours is LLVM's.
set_source_files_properties(llvm/host_run.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
include(cuda/cuda.cmake)
