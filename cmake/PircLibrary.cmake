# Sets <variable> to a folder that holds nothing but a link, called <name>, to the current one.
function(pirc_header_view variable name)
  set(view "${PROJECT_BINARY_DIR}/layers/${name}/src")
  file(MAKE_DIRECTORY "${view}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${view}/${name}" SYMBOLIC)
  set(${variable} "${view}" PARENT_SCOPE)
endfunction()

# pirc_library(<name> SOURCES ... [USES <folder>...] [LINKS <target>...])
#
# Makes the target pirc_<name> from the folder src/<name>. Its headers are reached through a view of
# that folder, so a target can include only what it USES, and what those use.
function(pirc_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;USES;LINKS")
  pirc_header_view(view ${name})
  list(TRANSFORM ARG_USES PREPEND pirc_)
  add_library(pirc_${name} STATIC ${ARG_SOURCES})
  target_include_directories(pirc_${name} PUBLIC "${view}")
  target_link_libraries(pirc_${name} PUBLIC ${ARG_USES} ${ARG_LINKS})
endfunction()
