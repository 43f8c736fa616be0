pirc_library(
  SOURCES
    calibrate.cpp executable.cpp float_program.cpp graph.cpp group_rounding.cpp matrices.cpp
    measures.cpp moments.cpp program_copy.cpp quantize.cpp ranges.cpp report.cpp rewrite.cpp
    search.cpp trial_run.cpp weights_only.cpp
  USES driver quantize/samples target/names
  LINKS pirc_runtime nlohmann_json::nlohmann_json)
# Their loops run over every activation and weight, and need the vectoriser.
set_source_files_properties(moments.cpp ranges.cpp
  PROPERTIES COMPILE_OPTIONS -O3 SKIP_UNITY_BUILD_INCLUSION ON)
# So do these, which must also round alike on every machine.
set_source_files_properties(group_rounding.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-fno-trapping-math;-ffp-contract=off" SKIP_UNITY_BUILD_INCLUSION ON)
