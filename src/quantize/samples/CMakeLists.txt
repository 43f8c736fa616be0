pirc_library(SOURCES npz.cpp samples.cpp USES support LINKS ${PIRC_LIBZIP})
