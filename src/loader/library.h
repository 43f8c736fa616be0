// A shared library from `pirc compile`, loaded into this process.
#pragma once

#include <memory>

#include "support/files.h"

struct pirc_model;

namespace pirc {

// Every shared library exports `NAME_model` under this name too.
inline constexpr const char* kModelAlias = "pirc_library_model";

// Where the external weights of an object or library are written.
Path weightsPathOf(const Path& output);

// Whether `model` is compiled code rather than a program.
bool isLibrary(const Path& model);

class ModelLibrary {
 public:
  // An InputError if the file is no such library, or not one for this machine.
  explicit ModelLibrary(const Path& file);

  const pirc_model* model() const { return model_; }

 private:
  std::unique_ptr<void, int (*)(void*)> handle_;
  const pirc_model* model_ = nullptr;
};

}  // namespace pirc
