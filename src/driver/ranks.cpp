#include "driver/ranks.h"

#include <charconv>
#include <ranges>
#include <set>

#include "frontend/model_file.h"
#include "ops/collectives.h"
#include "ops/registry.h"
#include "support/limits.h"
#include "support/text.h"

namespace pirc {
namespace {

std::optional<int64_t> wholeNumber(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::optional<int64_t> rankOfFolder(const Path& folder) {
  constexpr std::string_view kPrefix = "rank_";
  const std::string name = folder.filename();
  return name.starts_with(kPrefix) ? wholeNumber(name.substr(kPrefix.size())) : std::nullopt;
}

std::optional<int64_t> rankOfFile(const Path& file) {
  constexpr std::string_view kInfix = "_dist";
  constexpr std::string_view kPrograms[] = {".json", ".pdmodel", ".pir"};
  const std::string stem = file.stem();
  const size_t place = stem.rfind(kInfix);
  if (place == std::string::npos || !contains(kPrograms, file.extension().string())) {
    return std::nullopt;
  }
  return wholeNumber(stem.substr(place + kInfix.size()));
}

// As spreadsheets write them too: with quotes, semicolons or tabs, and empty cells at the end.
std::vector<std::string> cellsOf(std::string line) {
  if (!contains(line, ',')) std::ranges::replace(line, contains(line, ';') ? ';' : '\t', ',');
  std::vector<std::string> cells;
  for (const auto cell : std::views::split(line, ',')) {
    std::string text(cell.begin(), cell.end());
    std::erase(text, '"');
    cells.emplace_back(trim(text));
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

using RingRows = std::map<int64_t, Ints>;

void addRingRow(RingRows* section, const std::vector<std::string>& cells) {
  if (section == nullptr) fail("a row comes before the heading [ring_id -> ranks]");
  const Ints numbers = mapTo(cells, [](const std::string& cell) {
    const std::optional<int64_t> number = wholeNumber(cell);
    if (!number) fail("{} is not a number", inQuotes(cell));
    return *number;
  });
  const Ints rest(numbers.begin() + 1, numbers.end());
  if (std::set(rest.begin(), rest.end()).size() != rest.size()) fail("a number is there twice");
  if (!section->emplace(numbers[0], rest).second) fail("{} has a row already", numbers[0]);
}

void checkRingRows(const RingRows& ranksByRing, const RingRows& ringsByRank) {
  if (ranksByRing.empty()) fail("there is no row like 0,0,1 under a heading [ring_id -> ranks]");
  for (const auto& [ring, ranks] : ranksByRing) {
    for (const int64_t rank : ranks) {
      if (rank < 0) fail("ring {} holds rank {}", ring, rank);
      if (ringsByRank.empty()) continue;
      if (!ringsByRank.contains(rank) || !contains(ringsByRank.at(rank), ring)) {
        fail("ring {0} holds rank {1}, but no row of rank {1} names that ring", ring, rank);
      }
    }
  }
  for (const auto& [rank, rings] : ringsByRank) {
    for (const int64_t ring : rings) {
      if (ranksByRing.contains(ring) && contains(ranksByRing.at(ring), rank)) continue;
      fail("rank {0} names ring {1}, but no row of ring {1} holds that rank", rank, ring);
    }
  }
}

RingRows parseRingTable(std::string_view text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    fail("this is UTF-16; save it as UTF-8");
  }
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  RingRows ranksByRing, ringsByRank;
  RingRows* section = nullptr;
  int number = 0;
  for (const auto line : std::views::split(text, '\n')) {
    ++number;
    const std::vector<std::string> cells = cellsOf({line.begin(), line.end()});
    if (cells.size() > 1) {
      withErrorContext([&] { return fmt::format("line {}", number); },
                       [&] { addRingRow(section, cells); });
    } else if (!cells.empty()) {
      std::string heading = cells[0];
      std::erase(heading, ' ');
      if (heading == "[ring_id->ranks]") section = &ranksByRing;
      if (heading == "[rank->ring_ids]") section = &ringsByRank;
    }
  }
  checkRingRows(ranksByRing, ringsByRank);
  return ranksByRing;
}

Path folderOfProgram(const Path& programFile) {
  return std::filesystem::absolute(programFile).lexically_normal().parent_path();
}

}  // namespace

std::map<int64_t, Path> findRankModels(const Path& model) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(model, ignored)) return {};
  std::map<int64_t, Path> byRank;
  for (const auto& entry : std::filesystem::directory_iterator(model)) {
    const bool isFolder = entry.is_directory();
    const std::optional<int64_t> rank = isFolder ? rankOfFolder(entry) : rankOfFile(entry);
    if (!rank) continue;
    const Path place = isFolder ? entry.path() : Path(entry).replace_extension();
    if (const Path& other = byRank.emplace(*rank, place).first->second; other != place) {
      fail("{} holds two programs for rank {}: {} and {}", model.string(), *rank,
           std::min(place, other).filename().string(), std::max(place, other).filename().string());
    }
  }
  return byRank;
}

std::vector<Path> allRankModels(const Path& model) {
  std::vector<Path> models;
  for (const auto& [rank, place] : findRankModels(model)) {
    if (rank != std::ssize(models)) {
      fail("{} holds a program for rank {}, but none for rank {}", model.string(), rank,
           models.size());
    }
    models.push_back(place);
  }
  return models;
}

Path findModelFile(const Path& model) {
  const std::map<int64_t, Path> ranks = findRankModels(model);
  if (ranks.size() > 1) {
    fail("{} holds a program for each of {} ranks; name one, such as {}", model.string(),
         ranks.size(), ranks.begin()->second.string());
  }
  return findProgramFile(ranks.empty() ? model : ranks.begin()->second);
}

std::optional<Ints> listedDevices(const ModelOptions& options) {
  OpRegistry registry;
  registerOps(registry);
  const Program program = readProgram(findModelFile(options.model), registry);
  for (const Operation& op : program.body()) {
    if (!op.info().shortName().ends_with("comm_init_all")) continue;
    return withErrorContext(
        [&] { return program.describe(op); },
        [&] { return op.attributes.contains("devices") ? op.attr("devices").asInts() : Ints(); });
  }
  return std::nullopt;
}

RingTable readRingTable(const Path& file) {
  constexpr uint64_t kMaxTableBytes = 10'000'000;
  const std::string text = readFileWithin(file, kMaxTableBytes);
  return {file,
          withErrorContext([&] { return file.string(); }, [&] { return parseRingTable(text); })};
}

std::optional<Path> findRingTable(const Path& programFile, const std::optional<Path>& given) {
  constexpr const char* kName = "rank_mapping.csv";
  if (given) return given;
  const Path folder = folderOfProgram(programFile);
  if (std::filesystem::exists(folder / kName)) return folder / kName;
  const Path above = folder.parent_path() / kName;
  return rankOfFolder(folder) && std::filesystem::exists(above) ? std::optional(above)
                                                                : std::nullopt;
}

std::optional<Path> declareRings(Program& program, const Path& programFile,
                                 const std::optional<Path>& given) {
  std::map<int64_t, const Operation*> firstUsers;
  walk(program.body(), [&](const Operation& op) {
    if (prim::usesRing(op)) firstUsers.emplace(prim::Ring::of(op).id, &op);
  });
  const bool isRank = rankOfFile(programFile) || rankOfFolder(folderOfProgram(programFile));
  if (firstUsers.empty() && !isRank && !given) return std::nullopt;
  std::optional<Path> file = findRingTable(programFile, given);
  if (!file) return std::nullopt;
  const RingTable table = readRingTable(*file);
  for (const auto& [ring, op] : firstUsers) {
    if (table.rings.contains(ring)) continue;
    fail("{}: it uses ring {}, which {} does not have", program.describe(*op), ring,
         file->string());
  }
  // A rank that has nothing to say must still help the others to form their rings.
  const auto hasOthers = [](const auto& entry) { return entry.second != Ints{0}; };
  if (firstUsers.empty() && std::ranges::none_of(table.rings, hasOthers)) return file;
  for (Operation* op : program.body().snapshot()) {
    if (op->is(prim::kRingMembers) && table.rings.contains(prim::Ring::of(*op).id)) op->erase();
  }
  Builder builder(program, *program.body().begin());
  for (const auto& [ring, ranks] : table.rings) prim::declareMembers(builder, {ring}, ranks);
  for (Operation& op : program.body() | std::views::take(table.rings.size())) {
    op.location = {file->filename().string(), "ring"};
  }
  return file;
}

}  // namespace pirc
