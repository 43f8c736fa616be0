#include "support/dtype.h"

#include <array>

namespace pirc {
namespace {

struct Row {
  std::string_view name;
  size_t size;
};

constexpr std::array<Row, 12> kRows = {{{"bool", 1},
                                        {"int8", 1},
                                        {"uint8", 1},
                                        {"int16", 2},
                                        {"int32", 4},
                                        {"int64", 8},
                                        {"float16", 2},
                                        {"bfloat16", 2},
                                        {"float32", 4},
                                        {"float64", 8},
                                        {"complex64", 8},
                                        {"complex128", 16}}};

const Row& rowOf(DType dtype) { return kRows.at(static_cast<size_t>(dtype) - 1); }

}  // namespace

std::string_view nameOf(DType dtype) { return rowOf(dtype).name; }

size_t sizeOf(DType dtype) { return rowOf(dtype).size; }

std::optional<DType> dtypeNamed(std::string_view name) {
  for (size_t i = 0; i < kRows.size(); ++i) {
    if (kRows[i].name == name) return static_cast<DType>(i + 1);
  }
  return std::nullopt;
}

}  // namespace pirc
