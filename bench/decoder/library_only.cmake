# llama-cpp-python also builds the library of llama.cpp's tools, which it never loads. That would
# double the time of the build.
set(LLAMA_BUILD_COMMON OFF)
