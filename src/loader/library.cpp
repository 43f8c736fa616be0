#include "loader/library.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/stat.h>

#include <cstring>

#include "support/error.h"

namespace pirc {
namespace {

Elf64_Ehdr elfHeaderOf(const Path& file) {
  const std::string start = readFile(file, sizeof(Elf64_Ehdr));
  Elf64_Ehdr header = {};
  std::memcpy(&header, start.data(), start.size());
  return header;
}

// The system's loader explains these poorly, or crashes on them.
void checkLoadable(const Path& library) {
  const Elf64_Ehdr header = elfHeaderOf(library);
  const uint64_t size = std::filesystem::file_size(library);
  if (isLibrary(library) &&
      (size < sizeof header ||
       size < header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize)) {
    fail("{}: the library is truncated", library.string());
  }
  if (!isLibrary(library) || header.e_type != ET_DYN) {
    fail("{}: this is not a shared library; give the model itself, or compile it to a .so",
         library.string());
  }
  if (header.e_machine != elfHeaderOf("/proc/self/exe").e_machine) {
    fail("{}: the library is for another kind of CPU", library.string());
  }
}

// Given a path that it has loaded before, dlopen returns that library, even if the file has been
// replaced since. So each file gets a spelling of its own: its inode, in steps that lead nowhere.
std::string spellingOfThisVersion(const Path& file) {
  struct stat status = {};
  stat(file.c_str(), &status);
  std::string path = std::filesystem::absolute(file).parent_path() / "";
  for (ino_t bits = status.st_ino; bits != 0; bits /= 2) path += bits % 2 != 0 ? "./" : "/";
  return path + file.filename().string();
}

}  // namespace

Path weightsPathOf(const Path& output) { return Path(output).replace_extension(".weights"); }

bool isLibrary(const Path& model) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(model, ignored) && readFile(model, SELFMAG) == ELFMAG;
}

ModelLibrary::ModelLibrary(const Path& file) : handle_(nullptr, dlclose) {
  checkLoadable(file);
  const std::string path = spellingOfThisVersion(file);
  handle_.reset(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL));
  if (!handle_) {
    std::string_view why = dlerror();
    if (why.starts_with(path + ": ")) why.remove_prefix(path.size() + 2);
    fail("cannot load {}: {}{}", file.string(), why,
         why.starts_with("undefined symbol") ? "\nIf that is the function of a custom op, compile "
                                               "with --link and the file that holds it."
                                             : "");
  }
  void* const entry = dlsym(handle_.get(), kModelAlias);
  if (entry == nullptr) fail("{}: `pirc compile` did not write this library", file.string());
  model_ = reinterpret_cast<const pirc_model* (*)()>(entry)();
}

}  // namespace pirc
