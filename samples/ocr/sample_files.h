// Keeps the models' inputs as the samples that `pirc quantize` calibrates on.
#pragma once

#include <filesystem>
#include <pirc/runtime.hpp>
#include <string>

// Writes FOLDER/STEM-HASH.npz, which holds a float32 image batch as `name`. The hash is that of the
// elements, so the same input is never kept twice. Throws if the file cannot be written.
void writeSample(const std::filesystem::path& folder, const std::string& stem,
                 const std::string& name, const pirc::Tensor& images);
