// How the files of this folder register their primitives.
#pragma once

#include <limits>

#include "ops/prim.h"

namespace pirc::prim {

// How many operands an op takes.
struct Arity {
  constexpr Arity(int exactly) : Arity(exactly, exactly) {}
  constexpr Arity(int from, int to) : least(from), most(to) {}
  int least, most;
};
inline constexpr Arity kOneOrMore = {1, std::numeric_limits<int>::max()};
using TypeRule = std::function<Type(Operation&, const ShapeRules&)>;

// An op with `arity` tensor operands and one result.
OpInfo& define(OpRegistry& registry, std::string_view name, Arity arity, TypeRule rule,
               std::vector<Trait> traits = {Trait::Pure});
// One with any number of each, and the function that builds it.
OpInfo& defineVariadic(OpRegistry& registry, std::string_view name,
                       std::function<std::vector<Type>(Operation&, const ShapeRules&)> rule,
                       std::vector<Trait> traits);
Tensors createVariadic(Builder& builder, std::string_view name, const Tensors& operands,
                       Attributes attributes);
// The result types of an op that states them, and the attributes that do so.
std::vector<Type> statedTypes(const Operation& op, const ShapeRules& rules);
Attributes statingTypes(const std::vector<Type>& types);

void defineSources(OpRegistry& registry);
void defineElementwise(OpRegistry& registry);
void defineIndexMaps(OpRegistry& registry);
void defineConcat(OpRegistry& registry);
void defineIndexing(OpRegistry& registry);
void defineCall(OpRegistry& registry);
void defineGenerator(OpRegistry& registry);
void defineExternal(OpRegistry& registry);
void defineCollectives(OpRegistry& registry);
void defineReductions(OpRegistry& registry);
void defineContractions(OpRegistry& registry);
void defineAttention(OpRegistry& registry);
void defineRecurrence(OpRegistry& registry);
void defineRequire(OpRegistry& registry);

// Sets `result.floatSizes`, or `result.data` at a cast of such sizes to integers.
void trackFloatSizes(ScalarOp scalarOp, const Operation& op, const ShapeRules& rules, Type& result);

// For Evaluate, where the result's shape is fixed.
Ints fixedShape(const Operation& op);
// The attributes that several primitives share, which `axisOf` and `combinerOf` read.
inline constexpr const char* kAxisAttribute = "axis";
inline constexpr const char* kCombinerAttribute = "by";
inline constexpr const char* kAccumulatorAttribute = "accumulator";
void expectSameDType(const Type& a, const Type& b);
void requireSizes(const ShapeRules& rules, const Dims& shape);

}  // namespace pirc::prim
