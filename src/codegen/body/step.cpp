#include "codegen/body/step.h"

#include "codegen/body/chain.h"
#include "codegen/body/contraction.h"
#include "ops/builtin.h"
#include "ops/cache.h"
#include "ops/call.h"
#include "ops/composite.h"
#include "ops/external.h"
#include "ops/prim.h"
#include "ops/prim/groups.h"
#include "ops/prim/winograd.h"
#include "plan/step_kinds.h"
#include "support/text.h"

namespace pirc {
namespace {

std::string kindOf(const Contraction& contraction, const Operation& op) {
  if (op.is(prim::kPackedMatmul)) return "matmul";
  if (op.is(prim::kGroupedMatmul)) {
    return fmt::format("matmul by {}-bit groups", prim::GroupFormat::of(op).bits());
  }
  if (op.is(prim::kWinogradConv)) return "winograd 3x3";
  if (contraction.windows.empty()) return "pointwise conv";
  const std::string taps = join(contraction.windows, "x",
                                [](const WindowAxis& axis) { return std::to_string(axis.taps); });
  const int64_t stride = contraction.windows.back().step;
  return fmt::format("{} {}{}", contraction.isDepthwise ? "depthwise" : "conv", taps,
                     stride == 1 ? "" : fmt::format("/{}", stride));
}

// Integer Winograd has wider weights, but its input is still bytes.
std::string prefixFor(const ContractionTypes& types) {
  const bool isInt8 = types.accumulator == DType::Int32 && sizeOf(types.left) == 1;
  if (!isInt8 && !types.areNarrow()) return "";
  return fmt::format("{} ", isInt8 ? kInt8Kind : kBFloat16Kind);
}

std::string kindOf(const Block& body) {
  std::string kind = "copy";
  for (const Operation& op : body) {
    if (prim::isContraction(op)) return "plain contraction";
    if (prim::isUpdate(op) || op.is(prim::kScan)) return std::string(op.info().shortName());
    if (prim::isReduction(op)) return op.is(prim::kReduce) ? "reduction" : "pooling";
    if (prim::scalarOpOf(&op).value_or(ScalarOp::Copy) != ScalarOp::Copy) kind = "elementwise";
  }
  return kind;
}

std::string sourceOf(const Operation& kernel) {
  if (!kernel.is(kKernelOp)) return kernel.location.str();
  std::vector<std::string> places;
  walk(kernelBody(kernel), [&](const Operation& op) {
    // Constants are shared, and may come from anywhere.
    if (op.operands().empty() || op.is(prim::kBroadcast)) return;
    if (!contains(places, op.location.str())) places.push_back(op.location.str());
  });
  return join(places, ", ");
}

// At most all of it, and less if only gathers read it, as they do an embedding table.
DimExpr elementsRead(const Value* argument) {
  DimExpr gathered = 0;
  for (const Operation* reader : argument->users()) {
    if (!reader->is(prim::kGather) || reader->operand(0) != argument) return argument->type.count();
    gathered = gathered + reader->result()->type.count();
  }
  return min(gathered, argument->type.count());
}

// Of an operand or a result. In a cache's store, that is only what is read or appended.
DimExpr elementsMoved(const Operation& kernel, const Value* value) {
  if (!kernel.is(kKernelOp)) return value->type.count();
  const Block& body = kernelBody(kernel);
  if (value == kernel.result()) {
    if (!isCacheStore(value)) return value->type.count();
    return body.back().operand(0)->definingOp()->operand(1)->type.count();
  }
  const auto position = std::ranges::find(kernel.operands(), value) - kernel.operands().begin();
  if (!isCacheStore(value)) return elementsRead(body.arguments()[position]);
  DimExpr most = 0;
  for (const Operation* reader : body.arguments()[position]->users()) {
    if (reader->is(prim::kSlice)) most = max(most, reader->result()->type.count());
  }
  return most;
}

DimExpr largestCount(const Operation& kernel) {
  DimExpr largest = elementsMoved(kernel, kernel.result());
  for (const Value* value : kernel.operands()) largest = max(largest, elementsMoved(kernel, value));
  return largest;
}

// It bounds what a kernel moves that reads or updates only a part of a tensor.
int64_t bytesForElement(const ScalarBody& body) {
  size_t bytes = sizeOf(body.nodes[body.result].dtype);
  for (const ScalarNode& node : body.nodes) {
    if (node.kind == ScalarNode::Kind::Load) bytes += sizeOf(node.dtype);
  }
  return static_cast<int64_t>(bytes);
}

// The work does not depend on where the operands and the result lie.
std::vector<View> denseViews(const Operation& kernel) {
  Values values = kernel.operands();
  values.push_back(kernel.result());
  return mapTo(values, [](const Value* value) {
    return View{0, value->type.dtype, 0, value->type.strides(), value->type.axisOrder()};
  });
}

// Adds to the step's kind and flops.
void addWork(Step& step, const Operation& kernel, std::span<const View> views) {
  if (!step.kind.empty()) step.kind += " + ";
  const ScalarBody body = scalarBodyOf(kernel, views);
  if (body.contraction == nullptr) {
    step.kind += kindOf(kernelBody(kernel));
    const auto reductions =
        std::ranges::count(body.nodes, ScalarNode::Kind::Reduce, &ScalarNode::kind);
    const auto ops =
        std::ranges::count(body.nodes, ScalarNode::Kind::Apply, &ScalarNode::kind) + reductions;
    const DimExpr elements = reductions > 0 ? largestCount(kernel)
                                            : product(mapTo(body.axes, std::mem_fn(&Axis::extent)));
    step.flops = step.flops + elements * ops;
    if (reductions == 0 && &kernel == step.kernel) {
      step.bytes = min(step.bytes, elements * bytesForElement(body));
    }
  } else {
    const Contraction contraction(kernel, body, views);
    step.kind += prefixFor(contraction.roundedTypes()) + kindOf(contraction, *body.contraction);
    step.flops = step.flops + 2 * kernel.result()->type.count() * contraction.products();
  }
}

}  // namespace

Step stepFor(const Operation& kernel, const BufferAssignment& assignment) {
  Step step = {.kernel = &kernel, .source = sourceOf(kernel)};
  Values values = kernel.operands();
  values.insert(values.end(), kernel.results().begin(), kernel.results().end());
  for (const Value* value : values) {
    step.views.push_back(assignment.views.at(value));
    step.bytes =
        step.bytes + elementsMoved(kernel, value) * static_cast<int64_t>(sizeOf(value->type.dtype));
  }
  if (isExternal(kernel)) {
    step.kind = kernel.location.opType;
  } else if (kernel.is(prim::kCall)) {
    // Only a guess, by which the work is shared among threads.
    constexpr int64_t kWorkForElement = 64;
    step.kind = nameOf(prim::CallSpec::of(kernel).function);
    step.flops = largestCount(kernel) * kWorkForElement;
  } else if (const Operation* composite = compositeIn(kernel)) {
    step.kind = composite->info().shortName();
    step.flops = composite->find<Composite>()->flops(*composite);
  } else if (isChain(kernel)) {
    for (const Operation& stage : kernelBody(kernel)) {
      if (stage.is(kKernelOp)) addWork(step, stage, denseViews(stage));
    }
  } else {
    addWork(step, kernel, step.views);
  }
  return step;
}

KernelCall externalLaunch(const Step& step) {
  KernelCall call = {.tasks = 1};
  for (const Values* values : {&step.kernel->operands(), &step.kernel->results()}) {
    for (const Value* value : *values) {
      call.sizes.insert(call.sizes.end(), value->type.shape.begin(), value->type.shape.end());
    }
  }
  return call;
}

}  // namespace pirc
