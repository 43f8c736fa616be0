# The object format alone, for the compiler: "runtime/model.h" and <pirc/runtime.h>.
pirc_header_view(view runtime)
add_library(pirc_object_format INTERFACE)
target_include_directories(pirc_object_format INTERFACE "${view}" include)

add_library(pirc_runtime STATIC
  context.c cpu.c describe.c inputs.c linux.c memory.c message.c pool.c rules.c run.c)
target_include_directories(pirc_runtime PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_link_libraries(pirc_runtime INTERFACE m pthread)
set_target_properties(pirc_runtime PROPERTIES ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
