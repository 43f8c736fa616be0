#include "run_folders.h"

#include <unistd.h>

#include <ranges>

#include "support/error.h"
#include "support/npy.h"
#include "support/text.h"

namespace pirc::cli {
namespace {

namespace fs = std::filesystem;

size_t tagOfOutput(size_t number) { return 1 + number % kMaxNpyTag; }

bool isEarlierOutput(const Path& file, size_t number) {
  std::error_code ignored;
  return fs::is_regular_file(fs::symlink_status(file, ignored)) &&
         access(file.c_str(), R_OK) == 0 &&
         tagOfNpy(readFile(file, 2 * kMaxNpyTag)) == tagOfOutput(number);
}

}  // namespace

Path outputPath(const Path& folder, size_t number) {
  return folder / fmt::format("{}.npy", number);
}

OutputFile outputFile(const Path& folder, size_t number, const Literal& tensor) {
  return {outputPath(folder, number), formatNpy(tensor, tagOfOutput(number))};
}

std::vector<Path> earlierOutputs(const Path& folder) {
  std::vector<Path> files;
  std::error_code mayNotExistYet;
  for (const Path& file : fs::directory_iterator(folder, mayNotExistYet)) {
    const auto number = toNumber<size_t>(file.stem().native());
    if (!number || file != outputPath(folder, *number)) continue;
    if (isEarlierOutput(file, *number)) files.push_back(file);
  }
  return files;
}

void checkNoFalseOutput(const Path& folder, size_t count) {
  const Path next = outputPath(folder, count);
  if (!fs::exists(next) || isEarlierOutput(next, count)) return;
  fail(
      "the model has {}, and {} would pass for one more; remove it, or choose another --output-dir",
      counted(count, "output"), next.string());
}

Path valueTablePath(const Path& folder) { return folder / "values.tsv"; }

std::string valueFileName(size_t number, std::string_view name) {
  constexpr size_t kLongest = 100;
  std::string stem(name.substr(0, kLongest));
  const auto isOdd = [](unsigned char c) { return std::isalnum(c) == 0 && c != '.'; };
  std::ranges::replace_if(stem, isOdd, '_');
  return fmt::format("{:04}-{}.npy", number, stem);
}

std::vector<Path> earlierValues(const Path& folder) {
  const Path table = valueTablePath(folder);
  if (!fs::is_regular_file(table)) return {};
  const std::string text = readFile(table);
  if (!text.starts_with(kValueTableHeading)) {
    fail("cannot write {}: pirc did not write the table that is there", table.string());
  }
  std::vector<Path> files;
  for (const auto row : std::views::split(text, '\n') | std::views::drop(1)) {
    const std::string name(row.begin(), std::ranges::find(row, '\t'));
    // Only a name that pirc could have given, whatever has become of the table.
    const std::string stem = Path(name).stem();
    if (name == valueFileName(files.size(), stem.substr(stem.find('-') + 1))) {
      files.push_back(folder / name);
    }
  }
  files.push_back(table);
  return files;
}

}  // namespace pirc::cli
