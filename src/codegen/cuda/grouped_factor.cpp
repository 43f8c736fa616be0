#include "codegen/cuda/grouped_factor.h"

#include "codegen/cuda/syntax.h"
#include "support/text.h"

namespace pirc::cuda {
namespace {

std::string codesType(const prim::GroupFormat& format) {
  if (format.levels.empty()) return "ByteCodes";
  const auto wordOfLevels = [&](int64_t word) {
    uint32_t bits = 0;
    for (int byte = 0; byte < 4; ++byte) {
      bits |= static_cast<uint32_t>(format.levels[4 * word + byte] + 64) << 8 * byte;
    }
    return fmt::format("{:#x}", bits);
  };
  return fmt::format("NibbleCodes<{}>", join(sequence(0, 4), ", ", wordOfLevels));
}

}  // namespace

void writeGroupedFactor(KernelWriter& out, const Contraction& contraction,
                        const prim::GroupFormat& format) {
  const int scales = contraction.scaleBuffer.value();
  out.line("const GroupedFactor<{}, {}, {}, {}, {}> right = {{(const uint8_t*)({}), {}}};",
           codesType(format), storedType(out.view(scales).dtype), format.size, format.groups(),
           contraction.layout.panelWidth, out.address(contraction.weightBuffer, 0),
           out.address(scales, 0));
}

}  // namespace pirc::cuda
