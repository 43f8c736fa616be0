// What shape inference found, in the user's own ops and names. It holds no pointer into the
// program, so a stored dump reads back as the same thing.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/program.h"

namespace pirc {

inline constexpr int kShapeDumpVersion = 1;

struct ShapeDump {
  struct Symbol {
    std::string name;
    SymbolOrigin origin = SymbolOrigin::Input;
    std::optional<ScaledSize> derivation;
  };

  // Always a tensor: element 2 of the list `%7` is the value `%7[2]`.
  struct Tensor {
    std::string name;
    Type type;
  };

  struct Output : Tensor {
    std::string value;
  };

  struct Result : Tensor {
    Location location;
    // The names of the inputs, weights and values that its op reads.
    std::vector<std::string> operands;

    const std::string& op() const { return location.opType; }
    bool isWeight() const { return op() == "parameter"; }
  };

  std::string model;
  std::vector<Symbol> symbols;
  std::vector<Rule> rules;
  // As declared: each size is a constant or a bare symbol.
  std::vector<Tensor> inputs;
  std::vector<Output> outputs;
  // In program order.
  std::vector<Result> values;
  bool interfaceOnly = false;

  // Null if there is none.
  const Symbol* findSymbol(std::string_view name) const;
};

// Of a program whose shapes are inferred.
ShapeDump dumpShapes(const Program& program);

// Without the values, and without the symbols and rules that say nothing of the inputs and outputs.
ShapeDump interfaceOf(ShapeDump dump);

// In Paddle's notation: `float32 shape[N, 3], data[NULL]`.
std::string typeText(const Type& type);
// `trunc(float32(H) * 1.3)`
std::string derivationText(const ScaledSize& derivation);

}  // namespace pirc
