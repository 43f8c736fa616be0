cmake_minimum_required(VERSION 3.20)
project(pipeline LANGUAGES C)

find_package(pirc REQUIRED)

foreach(stage first second)
  pirc_add_model(${stage}_stage MODEL ${stage} NAME ${stage})
  add_executable(${stage} ${stage}.c)
  target_link_libraries(${stage} PRIVATE ${stage}_stage)
endforeach()
