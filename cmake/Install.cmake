# What `cmake --install` and `cpack` deliver. The layout is fixed, since the CMake package and the
# pkg-config file find the rest from their own places.
include(CMakePackageConfigHelpers)

configure_file(cmake/pirc-config.cmake.in package/pirc-config.cmake @ONLY)
configure_file(cmake/pirc.pc.in package/pirc.pc @ONLY)
write_basic_package_version_file(package/pirc-config-version.cmake
  COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)

install(TARGETS pirc DESTINATION bin)
install(PROGRAMS cli/pirc_compare.py DESTINATION bin RENAME pirc-compare)
install(TARGETS pirc_runtime DESTINATION lib)
if(PIRC_AARCH64_CC)
  install(FILES "${PIRC_AARCH64_RUNTIME}" DESTINATION lib/pirc/aarch64-linux-gnu)
endif()
install(DIRECTORY src/runtime/include/pirc DESTINATION include)
install(FILES
  cmake/PircModel.cmake
  "${PROJECT_BINARY_DIR}/package/pirc-config.cmake"
  "${PROJECT_BINARY_DIR}/package/pirc-config-version.cmake"
  DESTINATION lib/cmake/pirc)
install(FILES "${PROJECT_BINARY_DIR}/package/pirc.pc" DESTINATION lib/pkgconfig)
# Not in share/doc, which container images leave out.
install(FILES LICENSE DESTINATION share/pirc)
install(DIRECTORY docs samples DESTINATION share/pirc
  REGEX "/(__pycache__|build|classify|digits[.][dho])$" EXCLUDE)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_VENDOR "The pirc project")
set(CPACK_PACKAGE_CONTACT "The pirc project")
set(CPACK_PACKAGE_DESCRIPTION
  "Compiles a saved PaddlePaddle program to an object file and a C header.")
set(CPACK_PACKAGE_FILE_NAME "pirc-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
