// Tensors that grow in place. A cache lies row-major in a *store*, which is longer along `axis`
// than the cache is. Its size there is the `capacity`, a data symbol that only these ops may
// change.
//
//   cache.create() {dtype, shape, axis}     an empty store, with the capacity in its shape
//   cache.open(value) {axis, capacity}      the store of a value that a slot, a loop or a branch
//                                           has passed on
//   cache.reserve(store) {axis, used, size} the same store, with a capacity of at least `size`. If
//                                           it must move for that, it keeps `used` steps.
//   cache.close(store) {axis, size}         its first `size` steps, as a value to pass on. Nothing
//                                           but a write of state, a yield or a loop may take that.
//
// An *append* is an update_slice past the steps in use, and readers take a slice from the start.
// No element is written twice, so all the values of one store can be read at any time.
#pragma once

#include "ops/builder.h"

namespace pirc {

inline constexpr std::string_view kCreateCacheOp = "cache.create";
inline constexpr std::string_view kOpenCacheOp = "cache.open";
inline constexpr std::string_view kReserveCacheOp = "cache.reserve";
inline constexpr std::string_view kCloseCacheOp = "cache.close";

void registerCacheOps(OpRegistry& registry);

inline bool isCacheOp(const Operation& op) { return op.info().dialect() == "cache"; }

// The attributes of any of the four.
struct CacheSpec {
  int64_t axis;
  DimExpr capacity;
  DimExpr used, size;  // 0 where the op has none

  static CacheSpec of(const Operation& op);
};

// These require nothing of the sizes, so they can be built without a block's rules in force.
Tensor createCache(Builder& builder, const Type& like, int64_t axis, DimExpr capacity);
Tensor openCache(Tensor value, int64_t axis, DimExpr capacity);
Tensor closeCache(Tensor store, int64_t axis, DimExpr size);
// Reserves room for the parts, and writes them from `used` on.
Tensor appendToCache(Tensor store, int64_t axis, DimExpr used, const Tensors& parts);
Tensor readCache(Tensor store, int64_t axis, DimExpr size);

// prim.unread() {dtype, shape} has sizes but no memory. It is passed to a loop value or the result
// of a branch that nothing reads, whose sizes may still give symbols their values.
inline constexpr std::string_view kUnreadOp = "prim.unread";
Tensor unreadLike(Builder& builder, const Type& type);

// On an update_slice whose room a reserve has made, and whose bounds are therefore no rule.
inline constexpr const char* kAppendsAttribute = "appends";
inline bool isAppend(const Operation& op) { return op.attributes.contains(kAppendsAttribute); }

// Whether a cache op or an append gives the value, which may have become a kernel.
bool isCacheStore(const Value* value);

}  // namespace pirc
