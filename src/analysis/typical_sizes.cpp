#include "analysis/typical_sizes.h"

#include <algorithm>

#include "ops/state.h"

namespace pirc {

SymbolValues typicalSizes(const Program& program) {
  // A leading size is a batch. Others are made a multiple of every usual stride, and smaller where
  // an input has many of them.
  std::unordered_map<std::string, int64_t> likely;
  std::vector<Dims> declared = program.declaredInputShapes;
  for (const Operation& op : program.body()) {
    if (!op.is(kReadStateOp)) continue;
    if (const auto zeros = StateSpec::of(op).zeros) declared.push_back(zeros->shape);
  }
  for (const Dims& shape : declared) {
    const auto open = std::ranges::count_if(shape, [](DimExpr size) { return !size.constant(); });
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].constant()) continue;
      likely.emplace(shape[axis].name(), axis == 0 && shape.size() > 1 ? 1 : open > 3 ? 8 : 256);
    }
  }
  const ShapeContext& shapes = program.shapes;
  const auto valueOf = [likely, &shapes](const auto& self, DimExpr symbol) -> int64_t {
    const SymbolInfo* info = shapes.find(symbol.name());
    if (info != nullptr && info->derivation) {
      const int64_t size = evaluate(info->derivation->size, std::bind_front(self, self));
      return info->derivation->scale.times(size).value_or(kMaxDimension);
    }
    const int64_t wanted = likely.contains(symbol.name()) ? likely.at(symbol.name()) : 1;
    return std::clamp(wanted, symbol.range().min, symbol.range().max);
  };
  return std::bind_front(valueOf, valueOf);
}

double typicalCount(const Type& type, const SymbolValues& sizes) {
  double count = 1;
  for (const DimExpr size : type.shape) count *= static_cast<double>(evaluate(size, sizes));
  return count;
}

}  // namespace pirc
