#include "readers.h"

#include "custom/op_library.h"
#include "driver/pipeline.h"
#include "frontend/file_kind.h"
#include "frontend/model_file.h"
#include "frontend/weights.h"
#include "ir/text.h"
#include "op_program.h"
#include "ops/inference.h"
#include "ops/paddle/registry.h"
#include "passes/interface/edits.h"
#include "quantize/samples/npz.h"
#include "ranks/ring_table.h"
#include "support/npy.h"
#include "support/text.h"
extern "C" {
#include "runtime/stages/stage_wire.h"
}

namespace pirc::testing {
namespace {

OpRegistry& sharedRegistry() {
  static OpRegistry registry;
  if (registry.find("pd_op.add") == nullptr) registerOps(registry);
  return registry;
}

Path asFile(std::string_view bytes) {
  static const TemporaryDirectory kFolder;
  writeFile(kFolder.path() / "fuzzed", bytes);
  return kFolder.path() / "fuzzed";
}

// As far as `pirc shapes` and `pirc ops` go, which includes each op's decomposition.
void analyzeBytes(std::string_view bytes, const ModelOptions& options = {},
                  OpRegistry& registry = sharedRegistry()) {
  Program program = readProgram(bytes, "fuzzed", registry);
  printProgram(program);
  parametersOf(program);
  nameInputSizes(program, options.shapes, options.assumptions);
  inferShapes(program);
  program.shapes.rules();
  findUnsupported(program);
}

template <FileKind kKind>
void fuzzProgram(std::string_view bytes) {
  if (kindOf(bytes) == kKind) analyzeBytes(bytes);
}

// On through the passes, for each target.
void fuzzOp(std::string_view bytes) {
  const std::string text = programOfOneOp(bytes);
  analyzeBytes(text);
  const Target cpu = portableTarget(platforms().front());
  Target gpu = portableTarget(platforms().front(), Device::Cuda, Precision::Fp16);
  gpu.usesCudaLibraries = true;
  Optimizations all, none;
  none.disableAll();
  for (const auto& [target, optimizations] : {std::pair(cpu, all), {cpu, none}, {gpu, all}}) {
    Program program = readProgram(text, "fuzzed", sharedRegistry());
    if (program.outputs().empty()) return;
    prepareModel(program, {});
    Progress silent(false);
    runPasses(program, choosePasses(target, optimizations), target, std::nullopt, silent);
  }
}

// A body is inferred only where its op is used, so this uses the op of samples/custom-op.
void fuzzOpLibrary(std::string_view bytes) {
  OpRegistry registry = sharedRegistry();
  loadOpLibrary(asFile(bytes), registry);
  analyzeBytes(R"(pir 1
    program(%x: float32[N, 3, H, W]) {
      %y = custom_op.gap(%x)
      %z = custom_op.gap_grad(%x, %y)
      builtin.output(%z) {names = ["z"]}
    })",
               {}, registry);
}

void fuzzRingTable(std::string_view bytes) { readRingTable(asFile(bytes)); }

void fuzzWeights(std::string_view bytes) {
  // Those of the first stage of samples/pipeline. The last may have any sizes.
  Parameters parameters = {{"z", {Type::tensor(DType::Float32, toDims(Ints{12, 1, 3, 3})), true}}};
  for (const char* name : {"a", "b", "c", "d", "e"}) {
    parameters.emplace(name, Parameter{Type::tensor(DType::Float32, toDims(Ints{12}))});
  }
  parseWeights(bytes, "fuzzed", parameters);
}

void fuzzNpy(std::string_view bytes) {
  tagOfNpy(bytes);
  const Literal tensor = parseNpy(bytes);
  invariant(parseNpy(formatNpy(tensor)) == tensor, "a tensor does not read back");
}

void fuzzNpz(std::string_view bytes) {
  // Within the fuzzer's memory.
  constexpr uint64_t kLimit = 100'000'000;
  parseNpz(bytes, kLimit);
}

// Each line is a flag: --shape if it has a bracket, and else --assume.
void fuzzFlags(std::string_view bytes) {
  ModelOptions options;
  while (!bytes.empty()) {
    const std::string_view line = bytes.substr(0, bytes.find('\n'));
    (contains(line, '[') ? options.shapes : options.assumptions).emplace_back(line);
    bytes.remove_prefix(std::min(line.size() + 1, bytes.size()));
  }
  analyzeBytes(R"(pir 1
    program(%x: float32[?, 3, ?, ?], %y: float32[?, ?]) {
      %z = pd_op.add(%x, %y)
      builtin.output(%z) {names = ["z"]}
    })",
               options);
}

void fuzzStageMessage(std::string_view bytes) {
  pirc_bytes rest = {bytes.data(), bytes.size()};
  char shown[16];
  pirc_wire_reply reply;
  if (pirc_wire_decode_reply(rest, &reply) == nullptr) {
    pirc_wire_printable(shown, sizeof shown, reply.reason);
  }
  pirc_wire_request request;
  if (pirc_wire_decode_request(rest, &request) != nullptr) return;
  pirc_bytes name;
  for (pirc_tensor tensor; pirc_wire_next_variable(&rest, &name, &tensor);) {
    // Encoding reads all the data that the type and shape promise.
    const char* names[] = {pirc_wire_printable(shown, sizeof shown, name)};
    std::string again(pirc_wire_encode_request(nullptr, &request, 1, names, &tensor), '\0');
    pirc_wire_encode_request(again.data(), &request, 1, names, &tensor);
    pirc_wire_request same;
    invariant(pirc_wire_decode_request({again.data(), again.size()}, &same) == nullptr &&
                  same.sequence == request.sequence,
              "a message does not read back");
  }
}

template <void (*kRead)(std::string_view)>
bool allowingRefusal(std::string_view bytes) try {
  kRead(bytes);
  return true;
} catch (const InputError&) {
  return false;
} catch (const UsageError&) {
  return false;
}

}  // namespace

const std::map<std::string, FuzzedReader>& fuzzedReaders() {
  static const std::map<std::string, FuzzedReader> kReaders = {
      {"flags", allowingRefusal<fuzzFlags>},
      {"json", allowingRefusal<fuzzProgram<FileKind::JsonProgram>>},
      {"legacy", allowingRefusal<fuzzProgram<FileKind::LegacyProgram>>},
      {"library", allowingRefusal<fuzzOpLibrary>},
      {"npy", allowingRefusal<fuzzNpy>},
      {"npz", allowingRefusal<fuzzNpz>},
      {"op", allowingRefusal<fuzzOp>},
      {"rings", allowingRefusal<fuzzRingTable>},
      {"stage", allowingRefusal<fuzzStageMessage>},
      {"text", allowingRefusal<fuzzProgram<FileKind::ProgramText>>},
      {"weights", allowingRefusal<fuzzWeights>}};
  return kReaders;
}

}  // namespace pirc::testing
