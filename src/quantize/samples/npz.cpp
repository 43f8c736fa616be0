#include "quantize/samples/npz.h"

#include <zip.h>

#include <array>
#include <memory>

#include "support/error.h"
#include "support/npy.h"
#include "support/text.h"

namespace pirc {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Archive openArchive(std::string_view bytes) {
  if (bytes.starts_with("\x93NUMPY")) fail("this is a .npy file; write a .npz with numpy.savez");
  if (!bytes.starts_with("PK")) fail("this is not a .npz file");
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr);
  if (source == nullptr) throw std::bad_alloc();
  Archive archive(zip_open_from_source(source, ZIP_RDONLY, nullptr), zip_discard);
  if (archive) return archive;
  zip_source_free(source);
  fail("the archive is truncated or damaged");
}

// The size that an entry states may be false, so this takes memory only for what comes out.
std::string unpack(zip_t* archive, uint64_t index, uint64_t size) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> entry(zip_fopen_index(archive, index, 0),
                                                                 zip_fclose);
  if (!entry) fail("it cannot be unpacked: {}", zip_strerror(archive));
  std::string bytes;
  std::array<char, 1 << 16> chunk;
  while (const int64_t count = zip_fread(entry.get(), chunk.data(), chunk.size())) {
    if (count < 0) fail("it is damaged: {}", zip_file_strerror(entry.get()));
    bytes.append(chunk.data(), count);
    if (bytes.size() > size) fail("it is damaged: it is longer than the archive says");
  }
  return bytes;
}

}  // namespace

std::map<std::string, Literal> parseNpz(std::string_view bytes, uint64_t limit) {
  const Archive archive = openArchive(bytes);
  std::map<std::string, Literal> arrays;
  uint64_t room = limit;
  for (int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), i, 0, &entry) != 0) {
      fail("the archive is damaged: {}", zip_strerror(archive.get()));
    }
    if (entry.size > room) fail("it unpacks to more than the limit of {}", byteSizeText(limit));
    room -= entry.size;
    std::string_view name = entry.name;
    if (name.ends_with(".npy")) name.remove_suffix(4);
    Literal array =
        withErrorContext([&] { return "array " + inQuotes(name); },
                         [&] { return parseNpy(unpack(archive.get(), i, entry.size)); });
    if (!arrays.emplace(name, std::move(array)).second) {
      fail("it has two arrays called {}", inQuotes(name));
    }
  }
  return arrays;
}

}  // namespace pirc
