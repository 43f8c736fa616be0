#include "support/npy.h"

#include <array>
#include <charconv>
#include <cstring>

#include "support/error.h"
#include "support/text.h"

namespace pirc {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr std::array<std::pair<std::string_view, DType>, 11> kTypeCodes = {{
    {"b1", DType::Bool},
    {"i1", DType::Int8},
    {"u1", DType::UInt8},
    {"i2", DType::Int16},
    {"i4", DType::Int32},
    {"i8", DType::Int64},
    {"f2", DType::Float16},
    {"f4", DType::Float32},
    {"f8", DType::Float64},
    {"c8", DType::Complex64},
    {"c16", DType::Complex128},
}};

// The text inside a pair of quotes or brackets.
std::string_view inner(std::string_view text) {
  if (text.size() < 2) fail("its header is malformed");
  return text.substr(1, text.size() - 2);
}

// The header is a Python dictionary.
std::string field(std::string_view header, std::string_view key) {
  for (const std::string& entry : splitList(inner(trim(header)))) {
    const size_t colon = entry.find(':');
    if (colon != std::string::npos && inner(trim(entry.substr(0, colon))) == key) {
      return std::string(trim(entry.substr(colon + 1)));
    }
  }
  fail("its header lacks '{}'", key);
}

struct StoredType {
  DType dtype;
  bool isBigEndian;
  // If so, `dtype` is the signed type of its width.
  bool isUnsigned;
};

StoredType parseType(std::string_view description) {
  std::string code(description.substr(description.empty() ? 0 : 1));
  const bool isUnsigned = code.starts_with('u') && code != "u1";
  if (isUnsigned) code[0] = 'i';
  const auto* type = std::ranges::find(kTypeCodes, code, [](auto& t) { return t.first; });
  if (type == kTypeCodes.end()) fail("its element type '{}' is not supported", description);
  return {type->second, description[0] == '>', isUnsigned};
}

Literal widenUnsigned(const Literal& bits) {
  const uint64_t mask = ~uint64_t{0} >> (64 - 8 * sizeOf(bits.dtype()));
  Ints values = bits.ints();
  for (int64_t& value : values) {
    const uint64_t number = static_cast<uint64_t>(value) & mask;
    value = static_cast<int64_t>(number);
    if (value < 0) fail("the value {} does not fit int64, the widest integer of a model", number);
  }
  return Literal::ofInts(DType::Int64, bits.shape(), values);
}

Literal decodeElements(const StoredType& type, const Ints& shape, std::string bytes) {
  // A complex number is two floats.
  const size_t width = sizeOf(type.dtype) / (isComputable(type.dtype) ? 1 : 2);
  for (size_t at = 0; type.isBigEndian && at < bytes.size(); at += width) {
    std::ranges::reverse(std::span(bytes).subspan(at, width));
  }
  const Literal elements(type.dtype, shape, std::move(bytes));
  return type.isUnsigned ? widenUnsigned(elements) : elements;
}

Ints parseShape(std::string_view tuple) {
  Ints shape;
  for (const std::string& piece : splitList(inner(tuple))) {
    if (piece.empty()) continue;
    // Python 2 wrote sizes like `3L`, so a number need not fill its piece.
    if (std::from_chars(piece.data(), piece.data() + piece.size(), shape.emplace_back()).ec !=
        std::errc()) {
      fail("its shape {} is malformed", tuple);
    }
  }
  return shape;
}

}  // namespace

Literal parseNpy(std::string_view bytes) {
  if (bytes.starts_with("PK")) fail("this is a zip archive (.npz), not a .npy file");
  if (bytes.starts_with("version https://git-lfs")) {
    fail("this is a Git LFS pointer, not a .npy file");
  }
  if (!bytes.starts_with(kMagic)) fail("this is not a .npy file");
  if (bytes.size() < 12) fail("it is truncated");
  const int version = static_cast<unsigned char>(bytes[6]);
  if (version < 1 || version > 3) fail(".npy version {} is not supported", version);
  const size_t lengthBytes = version == 1 ? 2 : 4;
  uint32_t headerBytes = 0;
  std::memcpy(&headerBytes, &bytes[8], lengthBytes);
  bytes.remove_prefix(8 + lengthBytes);
  if (bytes.size() < headerBytes) fail("it is truncated");

  const std::string_view header = bytes.substr(0, headerBytes);
  const StoredType type = parseType(inner(field(header, "descr")));
  const DType dtype = type.dtype;
  const Ints shape = parseShape(field(header, "shape"));
  const std::string_view data = bytes.substr(headerBytes);
  const size_t expected = elementCount(shape) * sizeOf(dtype);
  if (data.size() != expected) {
    fail("it is {}: {}{} takes {} bytes, but it holds {}",
         data.size() < expected ? "truncated" : "too long", nameOf(dtype), listText(shape),
         expected, data.size());
  }
  Literal stored = decodeElements(type, shape, std::string(data));
  if (field(header, "fortran_order") != "True") return stored;
  Ints strides(shape.size(), 1);
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    strides[axis] = strides[axis - 1] * shape[axis - 1];
  }
  return stored.strided(shape, strides, 0);
}

std::string formatNpy(const Literal& tensor, size_t tag) {
  const auto* type =
      std::ranges::find(kTypeCodes, tensor.dtype(), [](auto& t) { return t.second; });
  if (type == kTypeCodes.end()) fail(".npy cannot hold {}", nameOf(tensor.dtype()));
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), {}}}",
                  sizeOf(tensor.dtype()) == 1 ? '|' : '<', type->first,
                  join(tensor.shape(), " ", [](int64_t size) { return fmt::format("{},", size); }),
                  std::string(tag, ' '));
  constexpr size_t kPrefixBytes = 10;
  constexpr size_t kAlignment = 64;
  header.append(kAlignment - 1 - (kPrefixBytes + header.size()) % kAlignment, ' ').append("\n");

  std::string bytes(kMagic);
  bytes.append({1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)});
  return bytes.append(header).append(tensor.bytes());
}

size_t tagOfNpy(std::string_view start) {
  constexpr std::string_view kEndOfShape = "), ";
  const size_t brace = start.find('}', start.find("{'descr'"));
  const size_t shape = start.rfind(kEndOfShape, brace);
  if (!start.starts_with(kMagic) || brace == start.npos || shape == start.npos) return 0;
  const size_t first = shape + kEndOfShape.size();
  return start.find_first_not_of(' ', first) == brace ? brace - first : 0;
}

}  // namespace pirc
