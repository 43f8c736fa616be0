// What both forms of `pirc quantize` do first and last.
#pragma once

#include "ir/program.h"
#include "quantize/executable.h"
#include "quantize/quantize.h"

namespace pirc::quantizer {

// Before the work, so that a mistake costs no wait.
void checkFiles(const QuantizeOptions& options);

Machine thisMachine(const QuantizeOptions& options);

// The user's ops, with their shapes and weights. An InputError if they are quantised already.
Program readFloatProgram(const QuantizeOptions& options, OpRegistry& registry, Progress& progress);

// Whether the op needs another rank or stage.
bool needsPeers(const Operation& op);

uint64_t constantBytes(const Program& program);

// Writes the file whole or not at all, and gives its size.
uint64_t writeProgram(const Program& program, const Path& output);

}  // namespace pirc::quantizer
