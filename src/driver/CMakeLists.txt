pirc_library(
  SOURCES
    compile.cpp composites.cpp differentiate.cpp inspect.cpp integer_survey.cpp pass_list.cpp
    cache_survey.cpp pipeline.cpp report.cpp
  USES codegen custom link passes/cpu passes/cuda passes/interface ranks)
