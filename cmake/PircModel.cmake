# The functions that find_package(pirc) provides. docs/cmake.md describes them.
include_guard(GLOBAL)
cmake_policy(VERSION 3.20...3.25)

# Checks the caller's ARG_* variables, and sets `flags` to the model and the flags that select it.
macro(_pirc_model_flags function)
  if(DEFINED ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "${function}: unknown arguments: ${ARG_UNPARSED_ARGUMENTS}")
  elseif(DEFINED ARG_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "${function}: no value after ${ARG_KEYWORDS_MISSING_VALUES}")
  elseif(NOT DEFINED ARG_MODEL)
    message(FATAL_ERROR "${function}: MODEL is required")
  endif()
  cmake_path(ABSOLUTE_PATH ARG_MODEL NORMALIZE OUTPUT_VARIABLE flags)
  _pirc_append_flag(--shape ${ARG_SHAPE})
  _pirc_append_flag(--assume ${ARG_ASSUME})
  _pirc_append_flag(--outputs ${ARG_OUTPUTS})
  _pirc_append_flag(--state ${ARG_STATE})
endmacro()

# Adds `flag` to the caller's `flags`, once for each value.
function(_pirc_append_flag flag)
  foreach(value IN LISTS ARGN)
    list(APPEND flags "${flag}" "${value}")
  endforeach()
  set(flags "${flags}" PARENT_SCOPE)
endfunction()

function(pirc_add_model target)
  cmake_parse_arguments(PARSE_ARGV 1 ARG ""
    "MODEL;PARAMS;NAME;DEVICE;PRECISION;WEIGHTS" "SHAPE;ASSUME;OUTPUTS;STATE;CPU;OPTIONS")
  _pirc_model_flags(pirc_add_model)
  if(DEFINED ARG_PARAMS)
    cmake_path(ABSOLUTE_PATH ARG_PARAMS NORMALIZE)
  endif()
  if(NOT DEFINED ARG_NAME)
    string(MAKE_C_IDENTIFIER "${target}" ARG_NAME)
  endif()
  _pirc_append_flag(--params ${ARG_PARAMS})
  _pirc_append_flag(--target ${ARG_DEVICE})
  _pirc_append_flag(--precision ${ARG_PRECISION})
  _pirc_append_flag(--weights ${ARG_WEIGHTS})
  _pirc_append_flag(--cpu ${ARG_CPU})
  get_target_property(triple pirc::runtime PIRC_TRIPLE)
  if(triple)
    _pirc_append_flag(--triple ${triple})
  endif()

  # The depfile names the model's files only after a first build.
  list(GET flags 0 model)
  get_source_file_property(is_generated "${model}" GENERATED)
  set(inputs pirc::pirc)
  if(is_generated)
    list(APPEND inputs "${model}")
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.pirc")
  set(stem "${folder}/${ARG_NAME}")
  set(outputs "${stem}.o" "${stem}.h")
  if(ARG_WEIGHTS STREQUAL "external")
    list(APPEND outputs "${stem}.weights")
  endif()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND pirc::pirc compile ${flags} ${ARG_OPTIONS}
            --name "${ARG_NAME}" -o "${stem}.o" --depfile "${stem}.d"
    DEPENDS ${inputs}
    DEPFILE "${stem}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling model ${target}"
    VERBATIM)

  add_library(${target} STATIC "${stem}.o" "${stem}.h")
  target_include_directories(${target} INTERFACE "$<BUILD_INTERFACE:${folder}>")
  target_link_libraries(${target} INTERFACE pirc::runtime)
  if(CMAKE_C_COMPILER_LOADED)
    set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C)
  else()
    set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
  if(ARG_WEIGHTS STREQUAL "external")
    set_target_properties(${target} PROPERTIES PIRC_WEIGHTS_FILE "${stem}.weights")
  endif()
endfunction()

function(pirc_add_shape_test name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "INTERFACE_ONLY" "MODEL;CHECK"
    "SHAPE;ASSUME;OUTPUTS;STATE")
  _pirc_model_flags(pirc_add_shape_test)
  if(NOT DEFINED ARG_CHECK)
    message(FATAL_ERROR "pirc_add_shape_test: CHECK is required")
  endif()
  if(ARG_INTERFACE_ONLY)
    list(APPEND flags --interface-only)
  endif()
  cmake_path(ABSOLUTE_PATH ARG_CHECK NORMALIZE)
  add_test(NAME "${name}" COMMAND pirc::pirc shapes ${flags} --check "${ARG_CHECK}")
endfunction()
