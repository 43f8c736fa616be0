// Bytes in pieces that are shared with their owners, so that weights reach a file without a copy.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace pirc {

class Rope {
 public:
  using Piece = std::shared_ptr<const std::string>;

  Rope() = default;
  Rope(Piece piece) : size_(piece->size()), pieces_{std::move(piece)} {}
  Rope(std::string bytes) : Rope(std::make_shared<const std::string>(std::move(bytes))) {}
  Rope(const char* text) : Rope(std::string(text)) {}

  Rope& operator+=(const Rope& more) {
    size_ += more.size_;
    pieces_.insert(pieces_.end(), more.pieces_.begin(), more.pieces_.end());
    return *this;
  }

  uint64_t size() const { return size_; }
  const std::vector<Piece>& pieces() const { return pieces_; }

 private:
  uint64_t size_ = 0;
  std::vector<Piece> pieces_;
};

}  // namespace pirc
