#include "frontend/migration.h"

#include "ops/paddle/declaration.h"

namespace pirc {

// In 0.1 every resize multiplied its sizes in float32, as those of a legacy program still do.
void migrateText(Program& program) {
  constexpr std::string_view kWide = "scales_in_float64";
  walk(program.body(), [&](Operation& op) {
    const auto* declaration = op.find<paddle::Declaration>();
    if (declaration == nullptr || declaration->signature.find(kWide) == nullptr) return;
    const auto first = op.attributes.find("first_generation");
    if (op.location.opType.ends_with("_v2") ||
        (first != op.attributes.end() && first->second == true)) {
      op.attributes.emplace(kWide, false);
    }
  });
}

}  // namespace pirc
