cmake_minimum_required(VERSION 3.20)
project(generate LANGUAGES CXX)

set(MODEL "" CACHE PATH "The folder that export.py wrote")
set(WEIGHTS float32 CACHE STRING "The type of the weights: float32, int8 or int4")
set(CPU "" CACHE STRING "The CPUs to compile the model for; by default, any")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
if(NOT EXISTS "${MODEL}/generate.json")
  message(FATAL_ERROR "Name the folder that export.py wrote with -DMODEL=FOLDER")
endif()

find_package(pirc REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc i18n)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(sentencepiece REQUIRED IMPORTED_TARGET sentencepiece)

# Configuring runs again when one of these changes. settings.cpp embeds the last two.
foreach(file states.txt generate.json tokenizer.model)
  configure_file("${MODEL}/${file}" ${file} COPYONLY)
  list(APPEND copies "${CMAKE_CURRENT_BINARY_DIR}/${file}")
endforeach()
set_source_files_properties(settings.cpp PROPERTIES OBJECT_DEPENDS "${copies}")

if(WEIGHTS STREQUAL "float32")
  set(program "${MODEL}")
elseif(WEIGHTS MATCHES "^int[48]$")
  set(program "${CMAKE_CURRENT_BINARY_DIR}/${WEIGHTS}.pir")
  add_custom_command(
    OUTPUT "${program}"
    COMMAND pirc::pirc quantize "${MODEL}" --weights-only ${WEIGHTS} -o "${program}"
    DEPENDS pirc::pirc "${MODEL}/inference.json" "${MODEL}/inference.pdiparams"
    COMMENT "Quantising the weights to ${WEIGHTS}"
    VERBATIM)
else()
  message(FATAL_ERROR "WEIGHTS is ${WEIGHTS}, and must be float32, int8 or int4")
endif()

if(CPU)
  set(cpus CPU ${CPU})
endif()
file(STRINGS "${MODEL}/states.txt" caches)
pirc_add_model(decoder MODEL "${program}" STATE ${caches} ${cpus})

add_executable(generate main.cpp options.cpp sampler.cpp settings.cpp tokenizer.cpp)
target_compile_features(generate PRIVATE cxx_std_17)
target_include_directories(generate PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(generate PRIVATE
  decoder ICU::i18n ICU::uc nlohmann_json::nlohmann_json PkgConfig::sentencepiece)
