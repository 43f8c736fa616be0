pirc_library(
  SOURCES
    arithmetic.cpp bfloat.cpp dot_product.cpp object.cpp quantize.cpp transcendental.cpp
  USES ops LINKS pirc_llvm)
