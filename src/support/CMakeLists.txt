pirc_library(
  SOURCES conversion.cpp dtype.cpp file_roles.cpp files.cpp hex.cpp literal.cpp mapped_file.cpp
          npy.cpp parallel.cpp progress.cpp temporary_path.cpp text.cpp
  LINKS fmt::fmt Threads::Threads)
# Its loops run over every weight, and need the vectoriser.
set_source_files_properties(hex.cpp PROPERTIES COMPILE_OPTIONS -O3 SKIP_UNITY_BUILD_INCLUSION ON)
