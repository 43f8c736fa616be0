#include "fake_model.h"

#include <numeric>

namespace pirc::testing {
namespace {

enum Symbol : int64_t { kN, kH };
constexpr int64_t kLargest = INT32_MAX;

constexpr int64_t kXShape[] = {-1, 2, -1}, kXSymbols[] = {kN, -1, kH};
constexpr int64_t kBShape[] = {-1}, kBSymbols[] = {kN};
constexpr const char* kFormulas[] = {"N", "2", "H"};
constexpr pirc_tensor_info kInputs[] = {{"x", PIRC_FLOAT32, 3, kXShape, kFormulas},
                                        {"b", PIRC_FLOAT32, 1, kBShape, kFormulas}};
constexpr const int64_t* kInputSymbols[] = {kXSymbols, kBSymbols};
constexpr pirc_tensor_info kOutputs[] = {{"y", PIRC_FLOAT32, 3, kXShape, kFormulas}};
constexpr pirc_symbol kSymbols[] = {{"N", 1, kLargest}, {"H", 0, kLargest}};
constexpr int64_t kRuleSymbols[] = {kH};
constexpr pirc_rule kRules[] = {{"H % 32 == 0", "op 7 (concat)", 1, kRuleSymbols}};
constexpr pirc_step kSteps[] = {{"map", "op 1 (scale)"}, {"map", "op 2 (add)"}};

int64_t planSizes(int64_t* symbols, int64_t* shape, int64_t* workspaceBytes, void*) {
  if (symbols[kH] % 32 != 0) return 0;
  if (__builtin_mul_overflow(symbols[kN] * 2 * sizeof(float), symbols[kH], workspaceBytes)) {
    return PIRC_PLAN_OVERFLOW;
  }
  shape[0] = symbols[kN];
  shape[1] = 2;
  shape[2] = symbols[kH];
  return PIRC_PLAN_OK;
}

const pirc_frame& frameOf(const int64_t* arguments) {
  return *reinterpret_cast<const pirc_frame*>(arguments);
}

pirc_status scale(const int64_t* arguments, int64_t begin, int64_t end, void*) {
  const pirc_frame& frame = frameOf(arguments);
  for (int64_t i = begin; i < end; ++i) {
    static_cast<float*>(frame.workspace)[i] =
        static_cast<const float*>(frame.inputs[0])[i] * *static_cast<const float*>(frame.weights);
  }
  return PIRC_OK;
}

pirc_status add(const int64_t* arguments, int64_t begin, int64_t end, void*) {
  const pirc_frame& frame = frameOf(arguments);
  for (int64_t i = begin; i < end; ++i) {
    static_cast<float*>(frame.outputs[0])[i] =
        static_cast<const float*>(frame.workspace)[i] +
        static_cast<const float*>(frame.inputs[1])[i / (2 * frame.symbols[kH])];
  }
  return PIRC_OK;
}

pirc_status compute(pirc_frame* frame) {
  const int64_t count = frame->symbols[kN] * 2 * frame->symbols[kH];
  const auto* arguments = reinterpret_cast<const int64_t*>(frame);
  const pirc_launch launches[] = {{scale, arguments, 0, count, count * 1000, 0},
                                  {add, arguments, 1, count, count * 1000, 0}};
  for (const pirc_launch& launch : launches) {
    if (const pirc_status status = frame->launch(frame, &launch); status != PIRC_OK) return status;
  }
  return PIRC_OK;
}

#ifdef __aarch64__
constexpr int64_t kBaseline = PIRC_ISA_AARCH64;
#else
constexpr int64_t kBaseline = PIRC_ISA_X86_64;
#endif

}  // namespace

PackedFactor::PackedFactor(float value) {
  header = {.magic = PIRC_WEIGHTS_MAGIC,
            .format = PIRC_WEIGHTS_FORMAT,
            .bytes = sizeof factor,
            .code_hash = {1, 2, 3},
            .model_hash = "abc"};
  factor[0] = value;
  header.checksum = pirc_weights_checksum(this, sizeof *this);
}

FakeModel::FakeModel(Run run)
    : pirc_model{.magic = PIRC_MODEL_MAGIC,
                 .format = PIRC_MODEL_FORMAT,
                 .name = "fake",
                 .compiler_version = "9.9.9",
                 .input_count = 2,
                 .inputs = kInputs,
                 .input_symbols = kInputSymbols,
                 .output_count = 1,
                 .outputs = kOutputs,
                 .symbol_count = 2,
                 .symbols = kSymbols,
                 .rule_count = 1,
                 .rules = kRules,
                 .step_count = 2,
                 .steps = kSteps,
                 .plan = planSizes,
                 .variant_count = 1},
      variant{kBaseline, run != nullptr ? run : compute} {
  variants = &variant;
  weights = &packed.header;
}

Batch::Batch(int64_t n, int64_t h) : x(n * 2 * h), b(n) {
  std::iota(x.begin(), x.end(), 0.0F);
  for (size_t i = 0; i < b.size(); ++i) b[i] = 100 * static_cast<float>(i + 1);
  inputs = {Tensor(x, {n, 2, h}), Tensor(b, {n})};
}

std::vector<float> Batch::expected(float factor) const {
  std::vector<float> y;
  for (size_t i = 0; i < x.size(); ++i) y.push_back(x[i] * factor + b[i * b.size() / x.size()]);
  return y;
}

Options withThreads(int threads) {
  Options options;
  options.threads = threads;
  return options;
}

std::vector<float> floatsOf(const Tensor& tensor) {
  const Span<const float> values = tensor.values<float>();
  return {values.begin(), values.end()};
}

}  // namespace pirc::testing
