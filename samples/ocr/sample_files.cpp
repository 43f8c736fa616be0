#include "sample_files.h"

#include <zip.h>

#include <memory>
#include <stdexcept>

namespace {

// NumPy's .npy format, version 1.
std::string npyOf(const pirc::Tensor& images) {
  std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (";
  for (int axis = 0; axis < images.rank; ++axis) header += std::to_string(images.shape[axis]) + ",";
  header += ")}\n";
  std::string bytes = "\x93NUMPY";
  bytes += {1, 0, char(header.size()), 0};
  return (bytes + header).append(static_cast<const char*>(images.data), images.byteCount());
}

}  // namespace

void writeSample(const std::filesystem::path& folder, const std::string& stem,
                 const std::string& name, const pirc::Tensor& images) {
  const std::string npy = npyOf(images);
  const std::string path =
      folder / (stem + "-" + std::to_string(std::hash<std::string>()(npy)) + ".npz");
  std::filesystem::create_directories(folder);

  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(
      zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr), zip_discard);
  if (!archive) throw std::runtime_error(path + ": cannot be created");
  const auto check = [&](bool succeeded) {
    if (!succeeded) throw std::runtime_error(path + ": " + zip_strerror(archive.get()));
  };
  zip_source_t* source = zip_source_buffer(archive.get(), npy.data(), npy.size(), 0);
  check(source && zip_file_add(archive.get(), (name + ".npy").c_str(), source, 0) == 0);
  check(zip_set_file_compression(archive.get(), 0, ZIP_CM_STORE, 0) == 0);
  check(zip_close(archive.get()) == 0);
  [[maybe_unused]] const zip_t* freedByClosing = archive.release();
}
