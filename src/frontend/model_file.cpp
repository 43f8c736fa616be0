#include "frontend/model_file.h"

#include "frontend/file_kind.h"
#include "frontend/migration.h"
#include "frontend/ragged_arrays.h"
#include "frontend/translate.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "ops/control_flow.h"
#include "ops/paddle/declaration.h"
#include "support/limits.h"
#include "support/mapped_file.h"
#include "support/text.h"

namespace pirc {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTextExtension = ".pir";
// In order of preference, for one model saved in several formats.
constexpr std::string_view kExtensions[] = {".json", ".pdmodel", kTextExtension};

std::optional<Path> withAnyExtension(const Path& prefix) {
  for (const std::string_view extension : kExtensions) {
    Path file = Path(prefix) += extension;
    if (fs::is_regular_file(file)) return file;
  }
  return std::nullopt;
}

bool isProgramFile(const Path& file) {
  if (!fs::is_regular_file(file) || file.filename().string().starts_with('.')) return false;
  // A model's folder often holds other JSON, such as config.json.
  if (file.extension() == ".json") {
    return fs::exists(Path(file).replace_extension(".pdiparams")) ||
           readFile(file, kMaxProgramBytes).find("\"base_code\"") != std::string::npos;
  }
  return hasProgramExtension(file) || file.filename() == "__model__" || file.filename() == "model";
}

// An archive often unpacks into a folder of its own.
std::optional<std::string> programOneLevelDown(const Path& folder) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    for (const fs::directory_entry& inner : fs::directory_iterator(entry, error)) {
      if (isProgramFile(inner)) return fmt::format(", but {} does", entry.path().string());
    }
  }
  return std::nullopt;
}

Path findInFolder(const Path& folder) {
  std::map<Path, Path> byStem;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (!isProgramFile(entry)) continue;
    const auto preference = [](const Path& file) {
      return std::ranges::find(kExtensions, file.extension().string());
    };
    Path& chosen = byStem.try_emplace(entry.path().stem(), entry).first->second;
    if (preference(entry) < preference(chosen)) chosen = entry;
  }
  if (byStem.empty()) {
    fail("{} holds no program (.json, .pdmodel, .pir or __model__){}", folder.string(),
         programOneLevelDown(folder).value_or(nearMissIn(folder)));
  }
  if (byStem.size() > 1) {
    fail("{} holds several programs; name one of {}", folder.string(),
         join(byStem, ", ", [](const auto& entry) { return entry.second.filename().string(); }));
  }
  return byStem.begin()->second;
}

// Text may repeat a location, as where a line was copied.
void makeLocationsUnique(Program& program) {
  std::map<std::pair<std::string, std::string>, int> seen;
  walk(program.body(), [&](Operation& op) {
    if (op.find<paddle::Declaration>() == nullptr && !isControlFlow(op)) return;
    const int count = ++seen[{op.name(), op.location.str()}];
    if (count > 1) op.location.place += fmt::format(" #{}", count);
  });
}

}  // namespace

bool hasTextExtension(const Path& file) { return file.extension() == kTextExtension; }

bool hasProgramExtension(const Path& file) {
  return contains(kExtensions, file.extension().string());
}

Path findProgramFile(const Path& model) {
  if (fs::is_regular_file(model)) return model;
  if (const std::optional<Path> file = withAnyExtension(model)) return *file;
  if (fs::is_directory(model)) return findInFolder(model);
  if (!fs::exists(model)) fail("{}: there is no such file, folder or model prefix", model.string());
  return model;
}

Program readProgram(const Path& file, OpRegistry& registry) {
  std::string bytes = readFile(file, kMaxProgramBytes + 1);
  // IR text can call C functions, so it must not pass for a Paddle model under such a model's name.
  if (kindOf(bytes) == FileKind::ProgramText && !hasTextExtension(file)) {
    fail("{}: this is IR text, which is read only from a name that ends in .pir", file.string());
  }
  if (bytes.size() > kMaxProgramBytes && isProgram(kindOf(bytes))) {
    const bool mayBeLarger = kindOf(bytes) == FileKind::ProgramText && fs::is_regular_file(file);
    const uint64_t limit = mayBeLarger ? kMaxProgramTextBytes : kMaxProgramBytes;
    if (!mayBeLarger || fs::file_size(file) > limit) {
      fail("{}: the program is past the limit of {}", file.string(), byteSizeText(limit));
    }
    std::string().swap(bytes);
    return readProgram(MappedFile(file).bytes(), file, registry);
  }
  return readProgram(bytes, file, registry);
}

Program readProgram(std::string_view bytes, const Path& file, OpRegistry& registry) {
  const FileKind kind = kindOf(bytes);
  if (!isProgram(kind)) fail("{}: this is {}, not a Paddle program", file.string(), describe(kind));
  if (kind == FileKind::ProgramText) {
    Program program = parseProgram(bytes, file.filename(), registry, migrateText);
    makeLocationsUnique(program);
    return program;
  }

  Program program(registry);
  program.sourceName = file.filename();
  withErrorContext(
      [&] { return file.string(); },
      [&] { (kind == FileKind::JsonProgram ? translateJson : translateLegacy)(bytes, program); });
  verify(program);
  withErrorContext([&] { return file.string(); }, [&] { joinRaggedArrays(program); });
  return program;
}

}  // namespace pirc
