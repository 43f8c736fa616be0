find_program(PIRC_LIT lit.py REQUIRED HINTS "${LLVM_INSTALL_PREFIX}/build/utils/lit")
add_test(NAME filecheck
  COMMAND "${PIRC_LIT}" --succinct --verbose --no-progress-bar "${CMAKE_CURRENT_SOURCE_DIR}"
          "-Dpirc=$<TARGET_FILE:pirc>" "-Dllvm_tools=${LLVM_TOOLS_BINARY_DIR}"
          "-Dscratch=${CMAKE_CURRENT_BINARY_DIR}")
