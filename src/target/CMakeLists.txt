pirc_library(
  SOURCES caches.cpp features.cpp instruction_set.cpp platform.cpp target.cpp
  USES runtime/abi symbolic)
