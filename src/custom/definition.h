// One op of a library, as its file states it.
#pragma once

#include <memory>

#include "ir/lexer.h"
#include "ops/external.h"

namespace pirc::custom {

// An operand or a result.
struct Port {
  Lexer::ValueName value;
  bool isList = false;
  // What is stated of its type. The sizes are formulas in the symbols of `Definition::sizes`.
  std::optional<Dims> shape;
  // An element type, or a name that stands for one.
  std::string element;
  // For a result: the operand whose type it has.
  std::optional<size_t> like;

  // As a signature has it.
  std::string name() const;
};

struct Setting {
  std::string name;
  std::string type;  // as in a signature
  std::optional<Attribute> defaultValue;
};

// What an op comes to once its body, and each body inside that, is written out.
struct Extent {
  int64_t ops = 0;
  int depth = 0;
};

struct Definition {
  std::string name;
  std::string fileName;
  std::vector<Port> operands, results;
  std::vector<Setting> settings;
  // By name, those of the operands' sizes and of the integer settings.
  std::map<std::string, DimExpr, std::less<>> sizes;
  std::vector<std::string> requirements;
  // The op that computes the operands' gradients, or empty.
  std::string gradient;
  bool hasEffects = false;

  // It is read again at each use, with the sizes and settings of that use. It points into `text`.
  std::optional<Lexer> body;
  std::shared_ptr<const std::string> text;
  Extent extent;
  // If there is no body.
  std::string function, cudaFunction;

  // In the notation of ops/paddle/signature.h.
  std::string signature() const;
};

// Calls `take` with each definition in turn, so that later ones can use it.
void readDefinitions(std::string text, const std::string& fileName, OpRegistry& registry,
                     const std::function<void(Definition)>& take);

}  // namespace pirc::custom
