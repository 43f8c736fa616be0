// The ranks' communication is played through. Sizes are compared as formulas, in which one name
// stands for one size on all ranks.
#include "driver/rank_check.h"

#include <deque>

#include "driver/pipeline.h"
#include "driver/ranks.h"
#include "driver/ring_table.h"
#include "ops/collectives.h"
#include "ops/control_flow.h"
#include "ops/registry.h"
#include "passes/blocks.h"
#include "passes/collective_passes.h"
#include "passes/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

// What one rank does on a ring.
struct Move {
  const Operation* op;
  int64_t rank;
  // Such as ` in a loop`.
  std::string enclosure;
  // Of the elements. None if it depends on data.
  std::optional<std::string> count;

  int64_t ring() const { return prim::Ring::of(*op).id; }
  bool isPair() const { return op->is(prim::kSend) || op->is(prim::kReceive); }

  // All that the members must have in common, but for the tensor.
  std::string kind() const {
    static const std::map<std::string_view, std::string_view> kNouns = {
        {prim::kAllReduce, "an all-reduce"},
        {prim::kAllGather, "an all-gather"},
        {prim::kReduceScatter, "a reduce-scatter"},
        {prim::kAllToAll, "an all-to-all"},
        {prim::kRingBroadcast, "a broadcast"},
        {prim::kRingReduce, "a reduce"},
        {prim::kBarrier, "a barrier"},
        {prim::kSend, "a send"},
        {prim::kReceive, "a receive"}};
    std::string text(kNouns.at(op->name()));
    const auto has = [&](const char* name) { return op->attributes.contains(name); };
    if (has("reduction")) text += fmt::format(" ({})", op->attr("reduction").asString());
    if (has("root")) text += fmt::format(" with root {}", op->attr("root").asInt());
    return text;
  }

  std::string what() const {
    const Value* payload = prim::payloadOf(*op);
    return kind() + (payload != nullptr ? " of " + payload->type.str() : "") + enclosure;
  }

  std::string str() const {
    return fmt::format("rank {}, {}: {} on ring {}", rank, op->location.str(), what(), ring());
  }
};

struct Player {
  Program program;
  std::deque<Move> ahead;
  // By ring, what has started and not ended.
  std::map<int64_t, std::deque<Move>> started;
  // The ring that must empty before the next move.
  std::optional<int64_t> awaited;
  // By ring, the list of its `prim.ring_place`.
  std::map<int64_t, Ints> places;
};

std::optional<std::string> countOf(const Program& program, const Value* payload) {
  if (payload == nullptr) return "0";
  const DimExpr count = program.shapes.simplify(payload->type.count());
  const bool isLate = std::ranges::any_of(count.symbols(), [&](DimExpr symbol) {
    return program.shapes.find(symbol.name())->origin == SymbolOrigin::Data;
  });
  return isLate ? std::nullopt : std::optional(count.str());
}

void listMoves(Player& player, int64_t rank, Block& block, const std::string& enclosure) {
  for (Operation& op : block) {
    for (Block* inner : blocksOf(op)) {
      listMoves(player, rank, *inner,
                (op.is(kWhileOp) ? " in a loop" : " in a branch") + enclosure);
    }
    if (op.is(prim::kRingPlace)) player.places[prim::Ring::of(op).id] = op.attr("list").asInts();
    if (!prim::usesRing(op) || prim::declaresRing(op) || op.is(prim::kReceiveShape)) continue;
    player.ahead.push_back({&op, rank, enclosure, countOf(player.program, prim::payloadOf(op))});
  }
}

std::string_view differenceBetween(const Move& a, const Move& b) {
  if (!a.isPair() && a.kind() != b.kind()) return "they are different collectives";
  if (a.enclosure != b.enclosure) return "one may run more often than the other";
  if (a.op->is(prim::kBarrier)) return "";
  if (prim::payloadOf(*a.op)->type.dtype != prim::payloadOf(*b.op)->type.dtype) {
    return "their element types differ";
  }
  if (a.count && b.count && a.count != b.count) return "their sizes differ";
  const bool takesShape = b.op->is(prim::kReceive) && !b.op->operands().empty();
  if (takesShape && prim::payloadOf(*a.op)->type.rank() != prim::payloadOf(*b.op)->type.rank()) {
    return "they have different numbers of axes";
  }
  return "";
}

// Thrown with the words for the report.
struct Hang : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Rehearsal {
 public:
  Rehearsal(const ModelOptions& options, RankCheck& result) : result_(result) {
    registerOps(registry_);
    for (const Path& model : result.models) {
      ModelOptions own = options;
      own.model = model;
      withErrorContext([&] { return fmt::format("rank {}", players_.size()); },
                       [&] { addPlayer(own); });
    }
    table_ = ringTableOf(findModelFile(result.models[0]), options.rings);
  }

  void play() {
    for (bool hasMoved = true; hasMoved;) {
      hasMoved = false;
      for (Player& player : players_) startMoves(player);
      for (Player& player : players_) {
        for (const auto& [ring, moves] : player.started) {
          hasMoved |= !moves.empty() && meet(moves.front());
        }
      }
    }
    for (const Player& player : players_) {
      if (player.awaited) explainWait(player.started.at(*player.awaited).front());
    }
  }

 private:
  void addPlayer(const ModelOptions& options) {
    Program program = analyzeModel(options, registry_);
    checkSupported(program);
    decompose(program);
    scheduleCollectives(program);
    Player& player = players_.emplace_back(Player{std::move(program)});
    listMoves(player, std::ssize(players_) - 1, player.program.body(), "");
  }

  // The ranks of the move's ring, by position.
  Ints membersOf(const Move& move) const {
    enum { Position, Size, Group };
    const int64_t ring = move.ring();
    const auto& places = players_[move.rank].places;
    if (table_) return table_->rings.contains(ring) ? table_->rings.at(ring) : Ints();
    if (!places.contains(ring)) return sequence(0, std::ssize(players_));
    Ints members(std::min<int64_t>(places.at(ring)[Size], std::ssize(players_) + 1), -1);
    for (int64_t rank = 0; rank < std::ssize(players_); ++rank) {
      const auto place = players_[rank].places.find(ring);
      if (place == players_[rank].places.end()) continue;
      const Ints& it = place->second;
      if (it[Group] == places.at(ring)[Group] && it[Position] < std::ssize(members)) {
        members[it[Position]] = rank;
      }
    }
    return members;
  }

  // The other ranks that the move needs.
  Ints partnersOf(const Move& move) const {
    Ints members = membersOf(move);
    const auto refuse = [&](const std::string& why) {
      throw Hang(fmt::format("This cannot run, since {}:\n  {}", why, move.str()));
    };
    if (!contains(members, move.rank)) refuse("the rank is not a member of that ring");
    for (const int64_t member : members) {
      if (member < 0 || member >= std::ssize(players_)) refuse("a member of its ring is missing");
    }
    for (const char* name : {"ranks", "root", "peer"}) {
      if (!move.op->attributes.contains(name)) continue;
      const int64_t number = move.op->attr(name).asInt();
      const bool isSize = std::string_view(name) == "ranks";
      if (isSize ? number == std::ssize(members) : number < std::ssize(members)) continue;
      refuse(fmt::format("its {} is {}, but the ring has {}", isSize ? "nranks" : name, number,
                         counted(members.size(), "member")));
    }
    if (move.isPair()) members = {members[move.op->attr("peer").asInt()]};
    if (move.isPair() && members[0] == move.rank) refuse("it is its own peer");
    std::erase(members, move.rank);
    return members;
  }

  // Only a send lets its rank go on before it has ended.
  static void startMoves(Player& player) {
    for (;; player.ahead.pop_front()) {
      if (player.awaited && !player.started[*player.awaited].empty()) return;
      player.awaited.reset();
      if (player.ahead.empty()) return;
      const Move& move = player.ahead.front();
      if (!move.op->is(prim::kJoin)) player.started[move.ring()].push_back(move);
      if (!move.op->is(prim::kSend) || !prim::Ring::of(*move.op).ownStream) {
        player.awaited = move.ring();
      }
    }
  }

  const Move* firstStarted(int64_t rank, int64_t ring) const {
    const auto found = players_[rank].started.find(ring);
    const bool hasOne = found != players_[rank].started.end() && !found->second.empty();
    return hasOne ? &found->second.front() : nullptr;
  }

  const Move* answerTo(const Move& move, int64_t partner) const {
    const Move* other = firstStarted(partner, move.ring());
    if (other == nullptr || other->isPair() != move.isPair()) return nullptr;
    const bool fits =
        !move.isPair() || (!other->op->is(move.op->name()) && partnersOf(*other)[0] == move.rank);
    return fits ? other : nullptr;
  }

  bool meet(const Move& move) {
    std::vector<Move> moves = {move};
    for (const int64_t partner : partnersOf(move)) {
      const Move* answer = answerTo(move, partner);
      if (answer == nullptr) return false;
      partnersOf(*answer);
      moves.push_back(*answer);
    }
    std::ranges::sort(moves, {},
                      [](const Move& it) { return std::pair(it.op->is(prim::kReceive), it.rank); });
    Meeting meeting = {moves[0].ring(), moves[0].what()};
    for (const Move& other : moves) {
      for (const Move& earlier : std::span(moves.data(), &other - moves.data())) {
        if (const std::string_view why = differenceBetween(earlier, other); !why.empty()) {
          throw Hang(fmt::format("These would hang, since {}:\n  {}\n  {}", why, earlier.str(),
                                 other.str()));
        }
      }
      meeting.ops.emplace_back(other.rank, other.op->location.str());
      meeting.isSizeChecked &= other.count.has_value();
      players_[other.rank].started[other.ring()].pop_front();
    }
    result_.meetings.push_back(std::move(meeting));
    return true;
  }

  // Follows who waits for whom, to a rank that has ended or round in a circle.
  [[noreturn]] void explainWait(const Move& first) const {
    std::vector<const Move*> chain = {&first};
    for (;;) {
      const Move& move = *chain.back();
      const Ints partners = partnersOf(move);
      const int64_t absent = *std::ranges::find_if(
          partners, [&](int64_t partner) { return answerTo(move, partner) == nullptr; });
      const Player& other = players_[absent];
      if (!other.awaited) {
        throw Hang(
            fmt::format("This would hang, since rank {} ends without an op to match it:\n  {}",
                        absent, move.str()));
      }
      const Move* next = &other.started.at(*other.awaited).front();
      if (const auto seen = std::ranges::find(chain, next); seen != chain.end()) {
        throw Hang("These would hang, since each waits for the next one's rank:" +
                   join(std::span(seen, chain.end()), "",
                        [](const Move* it) { return "\n  " + it->str(); }));
      }
      chain.push_back(next);
    }
  }

  RankCheck& result_;
  OpRegistry registry_;
  std::deque<Player> players_;
  std::optional<RingTable> table_;
};

}  // namespace

RankCheck checkRanks(const ModelOptions& options) {
  RankCheck result = {allRankModels(options.model)};
  try {
    Rehearsal(options, result).play();
  } catch (const Hang& hang) {
    result.problem = hang.what();
  }
  return result;
}

}  // namespace pirc
