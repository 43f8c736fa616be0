// The readers of outside input that pirc has written itself, each as a function on any bytes.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace pirc::testing {

// It returns if the input is read, or refused as it should be. Any exception is a fault.
using FuzzedReader = void (*)(std::string_view bytes);

const std::map<std::string, FuzzedReader>& fuzzedReaders();

}  // namespace pirc::testing
