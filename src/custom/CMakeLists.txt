pirc_library(custom SOURCES definition.cpp expansion.cpp op_library.cpp USES grad)
