// `pirc shapes` on a folder with a program for each rank.
#include <nlohmann/json.hpp>

#include "commands.h"
#include "driver/rank_check.h"
#include "print.h"
#include "support/text.h"

namespace pirc::cli {
namespace {

using Json = nlohmann::ordered_json;

void printRanksAsText(const RankCheck& check) {
  for (const Meeting& meeting : check.meetings) {
    show("ring {}: {}{}\n", meeting.ring, meeting.what,
         meeting.isSizeChecked ? "" : "; only the run can compare the sizes");
    for (const auto& [rank, op] : meeting.ops) show("  rank {}, {}\n", rank, op);
  }
  show("{}\n", check.problem.empty()
                   ? fmt::format("The {} agree on {}.", counted(check.models.size(), "rank"),
                                 counted(check.meetings.size(), "transfer"))
                   : check.problem);
}

void printRanksAsJson(const RankCheck& check) {
  const auto describeOp = [](const auto& it) {
    return Json{{"rank", it.first}, {"op", it.second}};
  };
  const auto describe = [&](const Meeting& it) {
    return Json{{"ring", it.ring},
                {"what", it.what},
                {"size_checked", it.isSizeChecked},
                {"ops", mapTo(it.ops, describeOp)}};
  };
  const Json all = {{"version", 1},
                    {"ranks", mapTo(check.models, [](const Path& it) { return it.string(); })},
                    {"transfers", mapTo(check.meetings, describe)},
                    {"problem", check.problem.empty() ? Json() : Json(check.problem)}};
  show("{}\n", all.dump(1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace

int rankShapesCommand(const ShapesOptions& options) {
  const bool isJson = options.format == "json";
  if (options.check || options.explain || options.interfaceOnly ||
      (!isJson && options.format != "text")) {
    throw UsageError(fmt::format(
        "{} holds a program for each rank, and their check is shown only as text or JSON; for "
        "anything else, name one program",
        options.model.model.string()));
  }
  const RankCheck check = checkRanks(options.model);
  (isJson ? printRanksAsJson : printRanksAsText)(check);
  return check.problem.empty() ? 0 : 1;
}

}  // namespace pirc::cli
