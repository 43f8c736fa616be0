pirc_library(support
  SOURCES dtype.cpp files.cpp literal.cpp npy.cpp parallel.cpp progress.cpp text.cpp
  LINKS fmt::fmt Threads::Threads)
