// Bytes as an ELF object. Weights take this way, since LLVM is slow to emit large constants.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace pirc {

// The `e_machine` of a 64-bit ELF file.
uint16_t machineOf(std::string_view object);

// An object that defines one hidden, read-only symbol: `pieces`, one after another.
std::string dataObject(uint16_t machine, std::string_view symbol, uint64_t alignment,
                       std::initializer_list<std::string_view> pieces);

template <typename T>
std::string_view bytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace pirc
