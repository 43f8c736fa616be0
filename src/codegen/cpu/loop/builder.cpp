#include "codegen/cpu/loop/builder.h"

#include <bit>
#include <numeric>

#include "codegen/body/index_symbols.h"
#include "support/error.h"

namespace pirc::loop {

Kernel Builder::finish() {
  kernel_.body = std::move(scopes_.front().instructions);
  return std::move(kernel_);
}

bool Builder::isVisible(Ref value) const {
  const Home& home = homes_[value];
  return home.depth < scopes_.size() && scopes_[home.depth].serial == home.serial;
}

Ref Builder::create(Computation computation, size_t depth) {
  kernel_.instructions.push_back({std::move(computation)});
  homes_.push_back({depth, scopes_[depth].serial});
  return static_cast<Ref>(homes_.size()) - 1;
}

Ref Builder::append(Computation computation, size_t depth) {
  for (const Ref operand : computation.operands) {
    invariant(isVisible(operand), "a value is used outside its loop");
  }
  return scopes_[depth].instructions.emplace_back(create(std::move(computation), depth));
}

Ref Builder::reuseOrAppend(Computation computation, size_t depth) {
  Ref& known = known_.try_emplace(computation, kNone).first->second;
  if (known == kNone || !isVisible(known)) known = append(std::move(computation), depth);
  return known;
}

Ref Builder::pure(Computation computation) {
  size_t depth = 0;
  for (const Ref operand : computation.operands) depth = std::max(depth, homes_[operand].depth);
  return reuseOrAppend(std::move(computation), depth);
}

// ---- Values

Ref Builder::integer(DType dtype, int64_t value) {
  return pure({Opcode::Constant, {dtype}, {}, value});
}

Ref Builder::real(DType dtype, double value) {
  return pure({Opcode::Constant, {dtype}, {}, std::bit_cast<int64_t>(value)});
}

Ref Builder::zero(ValueType type) { return splat(integer(type.dtype, 0), type.lanes); }

Ref Builder::apply(ScalarOp op, std::vector<Ref> operands) {
  if (op == ScalarOp::Copy) return operands[0];
  ValueType type = typeOf(operands.back());
  for (const Ref operand : operands) type.lanes = std::max(type.lanes, typeOf(operand).lanes);
  for (Ref& operand : operands) operand = splat(operand, type.lanes);
  if (infoOf(op).givesBool) type.dtype = DType::Bool;
  return pure({Opcode::Apply, type, std::move(operands), 0, op});
}

Ref Builder::dot(Ref sums, Ref a, Ref b, Factors factors) {
  return pure({Opcode::Dot, typeOf(sums), {sums, a, b}, static_cast<int64_t>(factors)});
}

Ref Builder::matrixDot(Ref sums, Ref a, Ref b, Factors factors) {
  return pure({Opcode::MatrixDot, typeOf(sums), {sums, a, b}, static_cast<int64_t>(factors)});
}

Ref Builder::cast(Ref value, DType dtype) {
  if (typeOf(value).dtype == dtype) return value;
  return pure({Opcode::Apply, {dtype, typeOf(value).lanes}, {value}, 0, ScalarOp::Cast});
}

Ref Builder::bitcast(Ref value, DType dtype) {
  const ValueType from = typeOf(value);
  if (from.dtype == dtype) return value;
  const auto lanes = static_cast<int>(from.lanes * sizeOf(from.dtype) / sizeOf(dtype));
  return pure({Opcode::Apply, {dtype, lanes}, {value}, 0, ScalarOp::Bitcast});
}

Ref Builder::quantize(Ref value, DType dtype) {
  return pure({Opcode::Apply, {dtype, typeOf(value).lanes}, {value}, 0, ScalarOp::Quantize});
}

Ref Builder::splat(Ref value, int lanes) {
  if (typeOf(value).lanes == lanes) return value;
  invariant(typeOf(value).lanes == 1, "vectors of two widths meet");
  return pure({Opcode::Splat, {typeOf(value).dtype, lanes}, {value}});
}

Ref Builder::pack(std::vector<Ref> scalars) {
  if (scalars.size() == 1) return scalars[0];
  const ValueType type = {typeOf(scalars[0]).dtype, static_cast<int>(scalars.size())};
  return pure({Opcode::Pack, type, std::move(scalars)});
}

Ref Builder::extract(Ref vector, int first, int lanes) {
  if (typeOf(vector).lanes == lanes) return vector;
  return pure({Opcode::Extract, {typeOf(vector).dtype, lanes}, {vector}, first});
}

Ref Builder::shuffle(Ref a, Ref b, std::vector<int> picks) {
  const ValueType type = {typeOf(a).dtype, static_cast<int>(picks.size())};
  return pure({Opcode::Shuffle, type, {a, b}, 0, ScalarOp::Copy, std::move(picks)});
}

Ref Builder::lookup(Ref bytes, std::vector<int> table, DType dtype) {
  const ValueType type = {dtype, typeOf(bytes).lanes};
  return pure({Opcode::Lookup, type, {bytes}, 0, ScalarOp::Copy, std::move(table)});
}

Ref Builder::concat(std::span<const Ref> vectors) {
  if (typeOf(vectors[0]).lanes == 1) return pack({vectors.begin(), vectors.end()});
  if (vectors.size() == 1) return vectors[0];
  const Ref low = concat(vectors.first(vectors.size() / 2));
  const Ref high = concat(vectors.last(vectors.size() / 2));
  std::vector<int> picks(size_t{2} * typeOf(low).lanes);
  std::iota(picks.begin(), picks.end(), 0);
  return shuffle(low, high, std::move(picks));
}

Ref Builder::reduceLanes(Ref vector, const std::function<Ref(Ref, Ref)>& combine) {
  for (int half = typeOf(vector).lanes / 2; half > 0; half /= 2) {
    const Ref low = extract(vector, 0, half);
    vector = combine(low, extract(vector, half, half));
  }
  return vector;
}

Ref Builder::reduceLanes(Ref vector, ScalarOp combiner) {
  return reduceLanes(vector, [&](Ref low, Ref high) { return apply(combiner, {low, high}); });
}

Ref Builder::pin(Ref value) { return append({Opcode::Pin, typeOf(value), {value}}); }

// ---- Memory

int Builder::addScratch(int64_t bytes) {
  scratches_.push_back(append({Opcode::Scratch, kPointerType, {}, bytes}, 0));
  checkScratch();
  return buffers_ + static_cast<int>(scratches_.size()) - 1;
}

Ref Builder::scratch(int64_t bytes) { return scratches_[addScratch(bytes) - buffers_]; }

Ref Builder::sharedScratch(int64_t bytes) {
  if (sharedScratch_ == kNone) sharedScratch_ = scratch(0);
  int64_t& size = kernel_.instructions[sharedScratch_].immediate;
  size = std::max(size, bytes);
  checkScratch();
  return sharedScratch_;
}

void Builder::checkScratch() const {
  int64_t total = 0;
  for (const Ref scratch : scratches_) total += kernel_.instructions[scratch].immediate;
  invariant(total <= kMostScratchBytes, "a kernel takes too much scratch memory");
}

bool Builder::isInScratch(Ref pointer) const {
  const Instruction& instruction = kernel_.instructions[pointer];
  return instruction.opcode == Opcode::Scratch ||
         (instruction.type.isPointer && std::ranges::any_of(instruction.operands, [&](Ref operand) {
            return isInScratch(operand);
          }));
}

void Builder::withBuffers(Refs buffers, const Body& body) {
  stageBuffers_.swap(buffers);
  body();
  stageBuffers_.swap(buffers);
}

Ref Builder::buffer(int position) {
  if (!stageBuffers_.empty()) return stageBuffers_[position];
  if (position >= buffers_) return scratches_[position - buffers_];
  return pure({Opcode::Argument, kPointerType, {}, position});
}

Ref Builder::zeros(int64_t bytes) { return pure({Opcode::Zeros, kPointerType, {}, bytes}); }

Address Builder::address(Ref pointer, DType element, DimExpr offset) {
  const auto bytes = static_cast<int64_t>(sizeOf(element));
  const Sum sum = sumOf(offset);
  for (const Term& term : sum.terms) {
    pointer = pure({Opcode::Offset, kPointerType, {pointer, valueOf(term)}, bytes});
  }
  return {pointer, sum.constant * bytes};
}

Address Builder::advance(Address from, DType element, DimExpr offset) {
  Address result = address(from.pointer, element, offset);
  result.displacement += from.displacement;
  return result;
}

Ref Builder::pointer(Address address) {
  if (address.displacement == 0) return address.pointer;
  return pure({Opcode::Offset, kPointerType, {address.pointer, index(address.displacement)}, 1});
}

std::vector<Ref> Builder::withCount(std::vector<Ref> operands, int lanes, DimExpr count) {
  if (lanes > 1 && count != lanes) operands.push_back(index(count));
  return operands;
}

Ref Builder::load(Address address, DType dtype, int lanes, DimExpr count) {
  Computation load = {Opcode::Load,
                      {dtype, lanes},
                      withCount({address.pointer}, lanes, count),
                      address.displacement};
  if (isInScratch(address.pointer)) return append(std::move(load));
  return reuseOrAppend(std::move(load), scopes_.size() - 1);
}

void Builder::store(Ref value, Address address, DimExpr count) {
  const ValueType type = typeOf(value);
  append({Opcode::Store, type, withCount({value, address.pointer}, type.lanes, count),
          address.displacement});
}

void Builder::prefetch(Address address, Cache level, int64_t bytes) {
  for (int64_t done = 0; done < bytes; done += kCacheLineBytes) {
    const Ref line = pointer({address.pointer, address.displacement + done});
    append({Opcode::Prefetch, {}, {line}, static_cast<int64_t>(level)});
  }
}

Ref Builder::variable(Ref initial) {
  const Ref result = append({Opcode::Variable, typeOf(initial)});
  set(result, initial);
  return result;
}

Ref Builder::get(Ref variable) { return append({Opcode::Get, typeOf(variable), {variable}}); }

void Builder::set(Ref variable, Ref value) {
  append({Opcode::Set, {}, {variable, splat(value, typeOf(variable).lanes)}});
}

// ---- Control

void Builder::require(Ref condition, DimExpr count) {
  const ValueType type = typeOf(condition);
  reuseOrAppend({Opcode::Require, type, withCount({condition}, type.lanes, count)},
                scopes_.size() - 1);
}

std::vector<Ref> Builder::nested(const Body& body) {
  scopes_.push_back({++scopesOpened_});
  if (body) body();
  std::vector<Ref> instructions = std::move(scopes_.back().instructions);
  scopes_.pop_back();
  return instructions;
}

void Builder::loop(DimExpr begin, DimExpr end, int64_t step,
                   const std::function<void(DimExpr)>& body) {
  const Range length = (end - begin).range();
  if (length.max <= 0) return;
  if (length.max <= step) return when(atMost(begin + 1, end), [&] { body(begin); });

  const std::vector<Ref> bounds = {index(begin), index(end)};
  const int64_t modulus = std::gcd(step, begin.congruence().modulus);
  const Congruence steps = {modulus, *mod(begin.congruence().remainder, modulus).constant()};
  Ref counter = kNone;
  std::vector<Ref> instructions = nested([&] {
    counter = create({Opcode::Loop, kIndexType, bounds, step}, scopes_.size() - 1);
    body(name(counter, rangeBetween(begin, end), steps));
  });
  kernel_.instructions[counter].body = std::move(instructions);
  scopes_.back().instructions.push_back(counter);
}

void Builder::when(const Condition& condition, const Body& then, const Body& otherwise) {
  if (const std::optional<bool> truth = decide(condition)) {
    if (const Body& taken = *truth ? then : otherwise) taken();
    return;
  }
  const Ref test = holds(condition);
  std::vector<Ref> first = nested(then);
  std::vector<Ref> second = nested(otherwise);
  const Ref branch = append({Opcode::If, {}, {test}});
  kernel_.instructions[branch].body = std::move(first);
  kernel_.instructions[branch].otherwise = std::move(second);
}

Refs Builder::choose(const Condition& condition, const std::function<Refs()>& then,
                     const std::function<Refs()>& otherwise) {
  if (const std::optional<bool> truth = decide(condition)) return *truth ? then() : otherwise();
  const size_t depth = scopes_.size() - 1;
  Refs variables;
  const auto assign = [&](const Refs& values) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (i == variables.size()) {
        variables.push_back(append({Opcode::Variable, typeOf(values[i])}, depth));
      }
      set(variables[i], values[i]);
    }
  };
  when(condition, [&] { assign(then()); }, [&] { assign(otherwise()); });
  for (Ref& value : variables) value = get(value);
  return variables;
}

DimExpr Builder::forTasks(const Dims& extents, const std::function<void(const Dims&)>& body) {
  Dims moving = extents;
  while (!moving.empty() && moving.back() == 1) moving.pop_back();
  if (moving.empty()) {
    body(Dims(extents.size()));
    return 1;
  }
  return forTaskRuns(moving, [&](Dims point, DimExpr end) {
    const size_t fastest = point.size() - 1;
    point.resize(extents.size());
    loop(point[fastest], end, 1, [&](DimExpr i) {
      point[fastest] = i;
      body(point);
    });
  });
}

DimExpr Builder::forTaskRuns(const Dims& extents,
                             const std::function<void(const Dims&, DimExpr end)>& body) {
  const DimExpr total = product(extents);
  if (total == 0) return total;
  const DimExpr length = extents.back();
  if (length == 1) return forTasks(extents, [&](const Dims& point) { body(point, 1); });
  std::vector<size_t> moving;
  for (size_t axis = 0; axis + 1 < extents.size(); ++axis) {
    if (extents[axis] != 1) moving.push_back(axis);
  }
  const DimExpr first = name(pure({Opcode::FirstTask, kIndexType}));
  const DimExpr end = name(pure({Opcode::EndTask, kIndexType}));

  // Only a whole run of the fastest index pays for divisions.
  const auto forRun = [&](DimExpr run) {
    Dims point(extents.size());
    DimExpr rest = run;
    for (size_t i = moving.size(); i-- > 0;) {
      const DimExpr extent = extents[moving[i]];
      const DimExpr remainder = i == 0 ? rest : mod(rest, extent);
      point[moving[i]] = name(index(remainder), rangeBetween(0, extent));
      if (i > 0) rest = name(index(floorDiv(rest, extent)));
    }
    point.back() = max(first - run * length, 0);
    body(point, min(end - run * length, length));
  };
  if (moving.empty()) {
    forRun(0);
  } else {
    loop(name(index(floorDiv(first, length))),
         name(index(floorDiv(name(index(end - 1)), length))) + 1, 1, forRun);
  }
  return total;
}

void Builder::forStrips(DimExpr begin, DimExpr end, int lanes, int unroll,
                        const std::function<void(const std::vector<Strip>&)>& body) {
  const int64_t step = int64_t{lanes} * unroll;
  const DimExpr rest = mod(end - begin, step);
  const DimExpr boundary = begin + floorDiv(end - begin, step) * step;
  loop(begin, boundary, step, [&](DimExpr first) { body(stripsFor(first, step, lanes)); });
  if (rest.constant()) {
    if (rest != 0) body(stripsFor(boundary, *rest.constant(), lanes));
    return;
  }
  loop(boundary, end, lanes, [&](DimExpr first) {
    body({{first, lanes, name(index(min(end - first, lanes)), {1, lanes})}});
  });
}

std::vector<Strip> stripsFor(DimExpr first, int64_t count, int lanes) {
  std::vector<Strip> strips;
  for (int64_t done = 0; done < count; done += lanes) {
    strips.push_back({first + done, lanes, std::min<int64_t>(lanes, count - done)});
  }
  return strips;
}

}  // namespace pirc::loop
