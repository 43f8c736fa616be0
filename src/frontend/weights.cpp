#include "frontend/weights.h"

#include <functional>

#include "frontend/file_kind.h"
#include "frontend/found_files.h"
#include "frontend/legacy_terms.h"
#include "frontend/quantized_weights.h"
#include "ir/rewriter.h"
#include "ops/builtin.h"
#include "ops/prim.h"
#include "ops/state.h"
#include "program_desc.pb.h"
#include "support/text.h"

namespace pirc {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kForeign = "these weights belong to another program";

// Gives the next bytes of a file, or fewer at its end.
using ByteSource = std::function<std::string(size_t)>;

// Reads each tensor straight into its literal, and little else, however large the file is.
class RecordReader {
 public:
  RecordReader(ByteSource source, Path file)
      : source_(std::move(source)), file_(std::move(file)), version_(source_(kVersion.size())) {
    if (version_ == kVersion) return;
    constexpr size_t kTellingBytes = 512;
    fail("{}: this is {}, not a weights file", file_.string(),
         describe(kindOf(version_ + source_(kTellingBytes))));
  }

  Weights readAll(const Parameters& parameters) {
    Weights weights;
    for (const auto& parameter : parameters) {
      withErrorContext(
          [&] { return fmt::format("{}: weight '{}'", file_.string(), parameter.first); },
          [&] { weights.emplace(parameter.first, record(parameter.second)); });
      version_ = source_(kVersion.size());
    }
    if (version_.empty()) return weights;
    fail("{}: the file goes on after the program's last weight; {}", file_.string(), kForeign);
  }

 private:
  static constexpr std::string_view kVersion = {"\0\0\0\0", 4};
  static constexpr uint64_t kMaxHeaderBytes = 1 << 16;

  std::string take(uint64_t count) {
    std::string taken = source_(count);
    if (taken.size() < count) fail("the file is truncated");
    return taken;
  }

  std::string takeOfHeader(uint64_t count) {
    if (count > headerBytesLeft_) fail("its record is corrupt");
    headerBytesLeft_ -= count;
    return take(count);
  }

  template <typename Integer>
  Integer number() {
    Integer value = 0;
    takeOfHeader(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  Literal record(const Parameter& parameter) {
    if (version_.empty()) fail("the file ends before it; it is truncated, or {}", kForeign);
    if (version_ + take(kVersion.size() - version_.size()) != kVersion) {
      fail("its record is corrupt");
    }
    headerBytesLeft_ = kMaxHeaderBytes;
    for (auto levels = number<uint64_t>(); levels > 0; --levels) takeOfHeader(number<uint64_t>());
    if (number<uint32_t>() != 0) fail("its record is corrupt");
    const std::string header = takeOfHeader(number<uint32_t>());
    desc::Tensor tensor;
    if (!tensor.ParsePartialFromArray(header.data(), static_cast<int>(header.size())) ||
        !tensor.IsInitialized()) {
      fail("its record is corrupt");
    }
    const Ints shape(tensor.sizes().begin(), tensor.sizes().end());
    const Type found = Type::tensor(legacyDType(tensor.element_type()), toDims(shape));
    const bool mayDiffer = parameter.isOverwritten && found.rank() == parameter.type.rank();
    const Type expected =
        mayDiffer ? Type::tensor(parameter.type.dtype, found.shape) : parameter.type;
    // Releases disagree on whether a scalar has the shape [] or [1].
    const bool bothScalars = elementCount(shape) == 1 && expected.count() == 1;
    // Post-training quantisation saves a vector of scales as a row.
    const bool isRow = expected.rank() == 1 && found.shape == Dims{1, expected.shape[0]};
    const bool fitsShape = found.shape == expected.shape || bothScalars || isRow;
    const bool holdsLevels =
        isFloat(expected.dtype) && (found.dtype == DType::Int8 || found.dtype == DType::Int16);
    if (!fitsShape ||
        (found.dtype != expected.dtype && !(holdsLevels && parameter.mayHoldLevels))) {
      fail("the program needs {}, but the file holds {}; {}", expected.str(), found.str(),
           fitsShape && holdsLevels ? "the weight is quantised, but the program has no scale for it"
                                    : kForeign);
    }
    return {found.dtype, *constantsOf(expected.shape),
            take(elementCount(shape) * sizeOf(found.dtype))};
  }

  ByteSource source_;
  Path file_;
  // What starts the next record. Empty at the end of the file.
  std::string version_;
  uint64_t headerBytesLeft_ = 0;
};

Weights readCombined(const Path& path, const Parameters& parameters) {
  InputFile file(path);
  return RecordReader(std::bind_front(&InputFile::read, &file), path).readAll(parameters);
}

Path fileOfParameter(const Path& folder, const std::string& name) {
  const Path relative = Path(name).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
      contains(name, '\0')) {
    fail("the weight {} would be read from outside the model's folder", inQuotes(name));
  }
  return folder / relative;
}

struct WeightsFiles {
  std::vector<Path> paths;
  // Otherwise there is a file for each parameter.
  bool isCombined;
};

// A link that leads nowhere, or a FIFO, counts: its error says more than "there is none".
bool isInTheWay(const Path& file) {
  return fs::exists(fs::symlink_status(file)) && !fs::is_directory(file);
}

WeightsFiles findIn(const Path& folder, const Path& programFile, const Parameters& parameters) {
  const Path usual = folder / programFile.filename().replace_extension(".pdiparams");
  for (const Path& file : {usual, folder / "__params__", folder / "params"}) {
    if (!isInTheWay(file)) continue;
    checkFoundFile(file, folder, programFile, "name it with --params");
    return {{file}, true};
  }
  if (!isInTheWay(fileOfParameter(folder, parameters.begin()->first))) {
    fail("the program needs {}, but there is no {}; name the file with --params{}",
         counted(parameters.size(), "weight"), usual.string(), nearMissIn(folder));
  }
  const auto found = [&](const auto& parameter) {
    Path file = fileOfParameter(folder, parameter.first);
    checkFoundFile(file, folder, programFile, "copy it in, or name its folder with --params");
    return file;
  };
  return {mapTo(parameters, found), false};
}

WeightsFiles findWeights(const Parameters& parameters, const Path& programFile,
                         const std::optional<Path>& location) {
  if (parameters.empty()) return {{}, false};
  if (location && !fs::is_directory(*location)) return {{*location}, true};
  return findIn(location.value_or(programFile.parent_path()), programFile, parameters);
}

}  // namespace

Parameters parametersOf(const Program& program) {
  Parameters parameters;
  walk(program.body(), [&](const Operation& op) {
    if (!op.is(kParameterOp)) return;
    const Type& type = op.result()->type;
    const ParameterSpec spec = ParameterSpec::of(op);
    const Parameter parameter = {type, spec.isOverwritten, mayHoldLevels(op)};
    const Type& first = parameters.emplace(spec.name, parameter).first->second.type;
    if (!constantsOf(type.shape) || first.str() != type.str()) {
      fail("{}: a weight needs one fixed shape, but this is {}", program.describe(op), type.str());
    }
  });
  return parameters;
}

Weights parseWeights(std::string_view bytes, const Path& file, const Parameters& parameters) {
  const auto next = [&](size_t count) {
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(taken.size());
    return std::string(taken);
  };
  return RecordReader(next, file).readAll(parameters);
}

Weights readWeights(const Parameters& parameters, const Path& programFile,
                    const std::optional<Path>& location) {
  const auto [paths, isCombined] = findWeights(parameters, programFile, location);
  if (isCombined) return readCombined(paths.front(), parameters);
  Weights weights;
  for (size_t i = 0; const auto& parameter : parameters) {
    weights.merge(readCombined(paths[i++], {parameter}));
  }
  return weights;
}

std::vector<Path> weightsFilesOf(const Parameters& parameters, const Path& programFile,
                                 const std::optional<Path>& location) {
  return findWeights(parameters, programFile, location).paths;
}

std::optional<Weights> takeInitialSizes(Program& program, const Path& programFile,
                                        const std::optional<Path>& location) {
  const std::vector<StateSlot> slots = stateOf(program);
  if (slots.empty()) return std::nullopt;
  Weights weights = readWeights(parametersOf(program), programFile, location);
  for (const StateSlot& slot : slots) {
    const Operation* weight = definedBy(slot.read->operand(0), kParameterOp);
    if (weight == nullptr) continue;
    const Ints& sizes = weights.at(ParameterSpec::of(*weight).name).shape();
    if (std::ranges::any_of(sizes, [](int64_t size) { return size > kMaxDimension; })) {
      fail("{}: the state {} starts as {}, but the limit of a size is {}", program.sourceName,
           inQuotes(slot.name), listText(sizes), kMaxDimension);
    }
    weight->result()->type.shape = toDims(sizes);
  }
  return weights;
}

void bindWeights(Program& program, const Weights& weights) {
  std::vector<Operation*> parameters;
  walk(program.body(), [&](Operation& op) {
    if (op.is(kParameterOp)) parameters.push_back(&op);
  });
  for (Operation* op : parameters) {
    Builder builder(program, *op);
    replaceOp(*op, {weightFrom(builder, *op, weights.at(ParameterSpec::of(*op).name)).value()});
  }
  shareEqualScales(program);
}

}  // namespace pirc
