#include "frontend/found_files.h"

#include <ranges>

#include "ops/builtin.h"
#include "ops/cache.h"
#include "ops/collectives.h"
#include "ops/contractions.h"
#include "ops/external.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc {
namespace {

// `folder` is empty if it could not be resolved.
bool liesWithin(const Path& file, const Path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

// Their shape rules cover every access. A new primitive is refused until it is listed here.
bool isCheckedPrimitive(const Operation& op) {
  using namespace prim;
  constexpr std::string_view kChecked[] = {
      kConstant, kDims,    kIota,        kBroadcast, kReshape, kTranspose, kSlice,      kConcat,
      kGather,   kScatter, kUpdateSlice, kReduce,    kScan,    kMatmul,    kReplicated, kRequire};
  return scalarOpOf(&op) || usesRing(op) || contains(kChecked, op.name());
}

// Completes "may not ...". Empty for an op that is safe.
std::string offenceOf(const Operation& op) {
  if (op.is(prim::kCall) || op.is(prim::kExternal) || op.is(prim::kPureExternal)) {
    return "call a C function";
  }
  if (op.is(kKernelOp) || isCacheOp(op) || isAppend(op) ||
      (op.info().dialect() == "prim" && !isCheckedPrimitive(op))) {
    return fmt::format("use {}, whose bounds are not checked", op.name());
  }
  // Inference takes these on trust.
  Values values = op.results();
  for (const Block& block : op.regions | std::views::join) {
    values.insert(values.end(), block.arguments().begin(), block.arguments().end());
  }
  for (const Value* value : values) {
    if (!value->type.layout.empty()) return "state a layout";
    if (op.is(kParameterOp) && value->type.data) return "state a weight's contents";
  }
  return "";
}

}  // namespace

void checkFoundFile(const Path& file, const Path& folder, const Path& model,
                    std::string_view advice) {
  namespace fs = std::filesystem;
  std::error_code error;
  const Path resolved = fs::canonical(file, error);
  if (error) fail("cannot read {}: {}", file.string(), error.message());
  if (!liesWithin(resolved, fs::canonical(folder.empty() ? "." : folder, error)) &&
      !liesWithin(resolved, fs::canonical(model, error).parent_path())) {
    fail("{} leads out of the model's folder, to {}; if you trust it, {}", file.string(),
         resolved.string(), advice);
  }
  if (!fs::is_regular_file(resolved)) fail("{} is not a regular file", file.string());
}

void confineFoundText(Program& program, const Path& file) {
  walk(program.body(), [&](Operation& op) {
    if (op.is(prim::kSlice)) prim::requireProvenBounds(op);
    const std::string offence = offenceOf(op);
    if (offence.empty()) return;
    fail("{}: {}: IR text that is only found may not {}; if you trust it, name the file itself",
         file.string(), op.location.str(), offence);
  });
}

}  // namespace pirc
