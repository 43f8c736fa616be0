pirc_library(
  SOURCES
    arithmetic.cpp bfloat.cpp dot_product.cpp exponentials.cpp object.cpp quantize.cpp
    lookup.cpp transcendental.cpp trigonometry.cpp
  USES ops LINKS pirc_llvm)
