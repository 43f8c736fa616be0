#include "ops/cache.h"

#include "ops/builtin.h"
#include "ops/prim/define.h"
#include "support/text.h"

namespace pirc {
namespace {

Type resizedAlong(const Type& type, int64_t axis, DimExpr size) {
  Dims shape = type.shape;
  shape[normalizeAxis(axis, type.rank())] = size;
  return Type::tensor(type.dtype, shape);
}

Type statedType(const Operation& op) {
  return Type::tensor(op.attr("dtype").asDType(), op.attr("shape").asDims());
}

Type typeOfCacheOp(const Operation& op) {
  if (op.is(kCreateCacheOp)) return statedType(op);
  const Type& operand = op.operand(0)->type;
  if (op.is(kReserveCacheOp)) return Type::tensor(operand.dtype, operand.shape);
  return resizedAlong(operand, prim::axisOf(op),
                      op.attr(op.is(kOpenCacheOp) ? "capacity" : "size").asDim());
}

Type inferCacheOp(const Operation& op, const ShapeRules& rules) {
  Type type = typeOfCacheOp(op);
  const int64_t axis = op.attr("axis").asInt();
  if (axis < 0 || axis >= type.rank()) fail("{} has no axis {}", type.str(), axis);
  const DimExpr capacity = (op.is(kCloseCacheOp) ? op.operand(0)->type : type).shape[axis];
  if (capacity.kind() != DimExpr::Kind::Symbol ||
      rules.context().find(capacity.name())->origin != SymbolOrigin::Data) {
    fail("a capacity must be a data symbol, not {}", capacity.str());
  }
  return type;
}

Tensor withType(Builder& builder, Operation& op, const Type& type) {
  op.setResultTypes({type});
  return builder(op.result());
}

Tensor buildCacheOp(Builder& builder, std::string_view name, const Tensors& operands,
                    Attributes attributes) {
  Operation& op = builder.insert(name, operands, std::move(attributes));
  return withType(builder, op, typeOfCacheOp(op));
}

}  // namespace

void registerCacheOps(OpRegistry& registry) {
  const auto define = [&](std::string_view name, int operands) -> OpInfo& {
    return prim::define(registry, name, operands, inferCacheOp, {});
  };
  define(kCreateCacheOp, 0).attach(AttributeNames("dtype", "shape", "axis"));
  define(kOpenCacheOp, 1).attach(AttributeNames("axis", "capacity"));
  define(kReserveCacheOp, 1).attach(AttributeNames("axis", "used", "size"));
  define(kCloseCacheOp, 1).attach(AttributeNames("axis", "size"));
  const auto inferUnread = [](const Operation& op, const ShapeRules&) { return statedType(op); };
  prim::define(registry, kUnreadOp, 0, inferUnread, {}).attach(AttributeNames("dtype", "shape"));
}

CacheSpec CacheSpec::of(const Operation& op) {
  const auto sizeIn = [&](std::string_view name) {
    return op.findAttr(name) != nullptr ? op.attr(name).asDim() : DimExpr();
  };
  const int64_t axis = op.attr("axis").asInt();
  const Value* store = op.is(kCloseCacheOp) ? op.operand(0) : op.result();
  return {axis, store->type.shape[axis], sizeIn("used"), sizeIn("size")};
}

Tensor createCache(Builder& builder, const Type& like, int64_t axis, DimExpr capacity) {
  const Dims shape = resizedAlong(like, axis, capacity).shape;
  return buildCacheOp(builder, kCreateCacheOp, {},
                      {{"dtype", like.dtype}, {"shape", shape}, {"axis", axis}});
}

Tensor openCache(Tensor value, int64_t axis, DimExpr capacity) {
  return buildCacheOp(value.builder(), kOpenCacheOp, {value},
                      {{"axis", axis}, {"capacity", capacity}});
}

Tensor closeCache(Tensor store, int64_t axis, DimExpr size) {
  return buildCacheOp(store.builder(), kCloseCacheOp, {store}, {{"axis", axis}, {"size", size}});
}

Tensor appendToCache(Tensor store, int64_t axis, DimExpr used, const Tensors& parts) {
  Builder& builder = store.builder();
  DimExpr size = used;
  for (const Tensor& part : parts) size = size + part.dim(axis);
  if (size == used) return store;
  store = buildCacheOp(builder, kReserveCacheOp, {store},
                       {{"axis", axis}, {"used", used}, {"size", size}});
  prim::UpdateSliceSpec place = {Dims(store.rank()), Ints(store.rank(), 1)};
  place.starts[axis] = used;
  for (const Tensor& part : parts) {
    Operation& append = builder.insert(prim::kUpdateSlice, {store, part}, place.attributes());
    append.attributes.emplace(kAppendsAttribute, true);
    store = withType(builder, append, store.type());
    place.starts[axis] = place.starts[axis] + part.dim(axis);
  }
  return store;
}

Tensor readCache(Tensor store, int64_t axis, DimExpr size) {
  Builder& builder = store.builder();
  Operation& slice =
      builder.insert(prim::kSlice, {store}, prim::SliceSpec{axis, 0, size}.attributes());
  return withType(builder, slice, resizedAlong(store.type(), axis, size));
}

Tensor unreadLike(Builder& builder, const Type& type) {
  Operation& op = builder.insert(kUnreadOp, {}, {{"dtype", type.dtype}, {"shape", type.shape}});
  return withType(builder, op, statedType(op));
}

bool isCacheStore(const Value* value) {
  const Operation* op = value->definingOp();
  if (op != nullptr && op->is(kKernelOp)) op = kernelBody(*op).back().operand(0)->definingOp();
  return op != nullptr && (isAppend(*op) || (isCacheOp(*op) && !op->is(kCloseCacheOp)));
}

}  // namespace pirc
