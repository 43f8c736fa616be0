#include "quantize/measures.h"

#include <cmath>
#include <ranges>

#include "analysis/known_sizes.h"
#include "ops/contractions.h"
#include "ops/control_flow.h"
#include "ops/prim.h"
#include "passes/interface/edits.h"
#include "support/text.h"

namespace pirc::quantizer {
namespace {

using ValueSet = std::unordered_set<const Value*>;

void walkWithin(const Operation& op, const std::function<void(const Operation&)>& visit) {
  visit(op);
  for (const Block& block : op.regions | std::views::join) walk(block, visit);
}

// Its operands, and those of the ops inside it.
Values valuesReadBy(const Operation& op) {
  Values values;
  walkWithin(op, [&](const Operation& inner) {
    std::ranges::copy_if(inner.operands(), std::back_inserter(values), std::identity());
  });
  return values;
}

// How the values of the program's own block depend on its contractions.
class Dependence {
 public:
  explicit Dependence(const Program& program) : sizes_(program.shapes) {
    for (const Operation& op : program.body()) add(op);
  }

  // Whether its size may change with a small error, so that there is nothing to compare.
  bool isSelection(const Value* value) const {
    return chosen_.contains(value) && !sizes_.hasAll(value->type.shape);
  }

  // Whether it is made of integers, such as a count, that go with some selection among `outputs`.
  bool describesSelection(const Value* value, const Values& outputs) const {
    return isInteger(value->type.dtype) && std::ranges::any_of(outputs, [&](const Value* output) {
             return isSelection(output) &&
                    std::ranges::is_permutation(smoothSourcesOf(output), smoothSourcesOf(value));
           });
  }

  // The last floats before `value` that follow the layers smoothly. They are results of the user's
  // ops, since the inside of one may mask scores by a threshold.
  Values smoothSourcesOf(const Value* value) const {
    Values found;
    std::vector<const Value*> waiting;
    if (affected_.contains(value)) waiting.push_back(value);
    ValueSet seen;
    while (!waiting.empty()) {
      const Operation& reader = *waiting.back()->definingOp();
      waiting.pop_back();
      for (Value* read : valuesReadBy(reader)) {
        if (!affected_.contains(read) || !seen.insert(read).second) continue;
        if (isFloat(read->type.dtype) && !chosen_.contains(read) &&
            read->definingOp()->location != reader.location) {
          found.push_back(read);
        } else {
          waiting.push_back(read);
        }
      }
    }
    return found;
  }

 private:
  void add(const Operation& op) {
    const Values read = valuesReadBy(op);
    const auto readsFrom = [&](const ValueSet& set) {
      return std::ranges::any_of(read, [&](const Value* value) { return set.contains(value); });
    };
    bool isAffected = readsFrom(affected_);
    walkWithin(op, [&](const Operation& inner) { isAffected |= prim::isContraction(inner); });
    if (!isAffected) {
      if (op.is(prim::kSize)) sizes_.learn(prim::boundSymbol(op));
      return;
    }
    for (const Value* result : op.results()) {
      affected_.insert(result);
      if (readsFrom(chosen_) || isInteger(result->type.dtype) || op.is(prim::kCall) ||
          (isControlFlow(op) && !sizes_.hasAll(result->type.shape))) {
        chosen_.insert(result);
      }
    }
  }

  // Those that no contraction affects.
  KnownSizes sizes_;
  ValueSet affected_;
  // Those affected by way of an index or a count.
  ValueSet chosen_;
};

// The operand of the exponential in a softmax or a sigmoid that gives `value`, or null.
Value* logitsOf(const Value* value, int steps = 2) {
  const Operation* op = value->definingOp();
  if (op != nullptr && (op->is(prim::kReshape) || op->is(prim::kTranspose))) {
    return logitsOf(op->operand(0), steps);
  }
  if (steps == 0 || !prim::scalarOpOf(op)) return nullptr;
  for (const Value* operand : op->operands()) {
    const Operation* before = operand->definingOp();
    if (prim::scalarOpOf(before) == ScalarOp::Exp) return before->operand(0);
    if (Value* logits = logitsOf(operand, steps - 1)) return logits;
  }
  return nullptr;
}

struct Difference {
  double error = 0, size = 0;
};

Difference differenceOf(const Literal& output, const Literal& expected) {
  if (output.shape() != expected.shape()) return {HUGE_VAL, 1};
  Difference total;
  constexpr int64_t kPartElements = 1 << 14;
  for (int64_t first = 0; first < expected.count(); first += kPartElements) {
    const int64_t count = std::min(kPartElements, expected.count() - first);
    const std::vector<double> actual = output.part(first, count).reals();
    const std::vector<double> wanted = expected.part(first, count).reals();
    const bool areFloats = isFloat(expected.dtype());
    for (const double *a = actual.data(), *b = wanted.data(); a != actual.data() + count;
         ++a, ++b) {
      if (!areFloats) {
        total.error += *a != *b ? 1 : 0;
        total.size += 1;
      } else if (std::isfinite(*a) && std::isfinite(*b)) {
        total.error += (*a - *b) * (*a - *b);
        total.size += *b * *b;
      } else if (*a != *b && !(std::isnan(*a) && std::isnan(*b))) {
        total.error = HUGE_VAL;
      }
    }
  }
  return total;
}

}  // namespace

std::vector<Measure> appendMeasures(Program& program) {
  const Dependence dependence(program);
  Values values = program.outputs();
  std::vector<std::string> names;
  for (size_t i = 0; i < values.size(); ++i) names.push_back(program.outputName(i));
  std::vector<Measure> measures;
  const auto append = [&](Value* value, const std::string& label) {
    if (value == nullptr || contains(values, value)) return;
    measures.push_back({label, values.size()});
    values.push_back(value);
    names.push_back(fmt::format("measure {}: {}", measures.size(), label));
  };
  for (size_t i = 0; i < program.outputs().size(); ++i) {
    Value* output = program.outputs()[i];
    const std::string& name = program.outputName(i);
    const bool isSelection =
        dependence.isSelection(output) || dependence.describesSelection(output, program.outputs());
    if (!isSelection) measures.push_back({name, i});
    if (isSelection || !isFloat(output->type.dtype)) {
      for (Value* source : dependence.smoothSourcesOf(output)) {
        const std::string op = source->definingOp()->location.str();
        append(source, fmt::format("{}, before {}", op, name));
        append(logitsOf(source), "the logits of " + op);
      }
    } else {
      append(logitsOf(output), "the logits of " + name);
    }
  }
  setOutputs(program, values, names);
  return measures;
}

std::unordered_set<const Operation*> measuredOps(const Program& program,
                                                 std::span<const Measure> measures) {
  std::unordered_set<const Operation*> ops;
  Values waiting =
      mapTo(measures, [&](const Measure& each) { return program.outputs()[each.output]; });
  while (!waiting.empty()) {
    const Operation* op = waiting.back()->definingOp();
    waiting.pop_back();
    if (op == nullptr || !ops.insert(op).second) continue;
    std::ranges::copy(valuesReadBy(*op), std::back_inserter(waiting));
  }
  return ops;
}

Errors::Errors(std::span<const Measure> measures, std::span<const Literal> outputs,
               std::span<const Literal> expected)
    : samples_(1) {
  for (const Measure& measure : measures) {
    const Literal& wanted = expected[measure.output];
    const auto [error, size] = differenceOf(outputs[measure.output], wanted);
    sums_.push_back(
        {error, size, error * error, error * size, size * size, isFloat(wanted.dtype())});
  }
}

Errors& Errors::operator+=(const Errors& more) {
  samples_ += more.samples_;
  for (size_t i = 0; i < sums_.size(); ++i) {
    Sums& sums = sums_[i];
    const Sums& added = more.sums_[i];
    sums.error += added.error;
    sums.size += added.size;
    sums.errorError += added.errorError;
    sums.errorSize += added.errorSize;
    sums.sizeSize += added.sizeSize;
    sums.areSquares = added.areSquares;
  }
  return *this;
}

double Errors::errorOf(const Sums& sums, double standardErrors) const {
  if (sums.error == 0) return 0;
  double ratio = sums.error / sums.size;
  if (samples_ > 1) {
    // The summed squares of `error - ratio * size`, which give a ratio's standard error.
    const double scatter = sums.errorError - ratio * (2 * sums.errorSize - ratio * sums.sizeSize);
    const double variance = std::max(scatter, 0.0) * samples_ / (samples_ - 1);
    ratio += standardErrors * std::sqrt(variance) / sums.size;
  }
  if (!std::isfinite(ratio)) return HUGE_VAL;
  return sums.areSquares ? std::sqrt(ratio) : ratio;
}

double Errors::worstWith(double standardErrors) const {
  double worst = 0;
  for (const Sums& sums : sums_) worst = std::max(worst, errorOf(sums, standardErrors));
  return worst;
}

double Errors::squaresIn(const Errors& whole) const {
  double total = 0;
  for (size_t i = 0; i < sums_.size(); ++i) {
    if (sums_[i].error > 0) total += sums_[i].error / whole.sums_[i].size;
  }
  return total;
}

}  // namespace pirc::quantizer
