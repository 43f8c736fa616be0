// The layers of a program that can multiply in int8, and the tensors that they would take as
// levels.
#pragma once

#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "ir/program.h"

namespace pirc::quantizer {

// A float32 tensor with a scale and a zero point for each index along `axis`. A *source* is
// quantised where it is computed. Any other only moves the elements of its `parts`, as a max pool,
// a nearest resize or a concat does, and so can move their levels instead.
struct Activation {
  Value* value;
  int64_t axis;
  std::vector<size_t> parts;
  // Those that it comes from; for a source, itself.
  std::vector<size_t> sources;
  // The channels of all sources are numbered together. These are the numbers of its own.
  Ints channels;
  // Whether an op uses it that neither multiplies nor moves it.
  bool hasOtherUsers = false;

  // The rest is for a source, and covers all that comes from it.
  // The layers that multiply it.
  std::vector<size_t> readers;
  // With no readers: the layer in whose epilogue it is computed.
  std::optional<size_t> producer;
  // Whether its other users, such as a residual, keep the floats in any case.
  bool keepsFloats = false;

  bool isSource() const { return parts.empty(); }
};

// A matmul or a convolution, by constant weights.
struct Layer {
  Value* result;
  size_t input;
};

struct FloatLayer {
  Location location;
  std::string reason;

  bool operator==(const FloatLayer&) const = default;
};

struct Graph {
  // Each after its parts.
  std::vector<Activation> activations;
  // In the program's order.
  std::vector<Layer> layers;
  int64_t channelCount = 0;
  // The contractions that are not among the layers.
  std::vector<FloatLayer> floatLayers;

  // The same graph in a copy of the program.
  Graph in(const ValueMap& copies) const;
};

// Assumes primitives. Of the ops in the program's own block, only the `measured` may hold layers.
Graph findLayers(Program& program, const std::unordered_set<const Operation*>& measured);

}  // namespace pirc::quantizer
