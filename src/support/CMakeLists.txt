pirc_library(
  SOURCES conversion.cpp dtype.cpp file_roles.cpp files.cpp literal.cpp npy.cpp parallel.cpp
          progress.cpp temporary_path.cpp text.cpp
  LINKS fmt::fmt Threads::Threads)
