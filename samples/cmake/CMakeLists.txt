cmake_minimum_required(VERSION 3.20)
project(classify LANGUAGES CXX)

set(MODEL ../digits/json CACHE STRING "The folder of the digits model")

find_package(pirc REQUIRED)
pirc_add_model(digits MODEL "${MODEL}")

add_executable(classify classify.cpp)
target_compile_features(classify PRIVATE cxx_std_17)
target_link_libraries(classify PRIVATE digits)

enable_testing()
add_test(NAME classify COMMAND classify)
# Fails if a new export of the model takes or gives other shapes than the program was written for.
pirc_add_shape_test(shapes MODEL "${MODEL}" CHECK digits.shapes INTERFACE_ONLY)
