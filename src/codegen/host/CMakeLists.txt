pirc_library(
  SOURCES
    abi_layout.cpp header.cpp host.cpp launches.cpp locals.cpp run.cpp run_frame.cpp
    size_emitter.cpp
  USES plan codegen/llvm)
set_source_files_properties(host.cpp PROPERTIES
  COMPILE_DEFINITIONS PIRC_VERSION="${PROJECT_VERSION}")
# Its Value is pirc's, where that of its neighbours is LLVM's.
set_source_files_properties(run.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
