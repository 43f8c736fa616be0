//   for each block of keys that the task's last row sees
//     copy its keys and values to scratch memory
//     for each tile of rows
//       multiply the keys, apply the masks, take the weights, and multiply the values
//
// The rows lie across the lanes of the vectors, and keys and values are read one word at a time.
// So the softmax needs no operation across lanes, and no depth needs a partial vector.
#include "codegen/cpu/attention/many_rows.h"

#include "codegen/cpu/attention/hidden_keys.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

using loop::Ref;
using loop::Refs;

class ManyRows {
 public:
  ManyRows(const AttentionTask& task, const AttentionBlocking& blocking)
      : builder_(task.builder),
        blocking_(blocking),
        task_(task),
        op_(task.op),
        softmax_(builder_, op_),
        lanes_(task.lanes),
        hasPairs_(blocking.factorsInWord == 2) {
    allocateScratch();
  }

  void emit() {
    forVectorsOfRows(&ManyRows::copyQueries);
    if (maySkipHiddenKeys(op_)) {
      addSeenKeys();
    } else {
      addKeys([&](DimExpr) { return op_.keys; });
    }
    forVectorsOfRows(&ManyRows::storeResults);
  }

 private:
  static constexpr DType kFloat = DType::Float32;

  // A tile's rows, against the keys of a block that some of them need.
  struct Work {
    AttentionTile tile;
    DimExpr firstRow;
    DimExpr firstKey, keys;
  };

  // What belongs to rows lies vector by vector: [vector, word, lane]. Scores are [key, row].
  void allocateScratch() {
    int64_t used = 0;
    const auto words = [&](int64_t count) { return ScratchWords(builder_, used, count); };
    const int64_t rows = blocking_.rowsInTask, keys = blocking_.keysInBlock;
    scores_ = words((keys + 1) * blocking_.wideRows());
    factors_ = words(blocking_.wideRows());
    keyBlock_ = words(keys * blocking_.keyStride);
    valueBlock_ = words(keys * blocking_.valueStride);
    queries_ = words(rows * blocking_.keyStride);
    totals_ = words(rows * blocking_.totalsInRow());
    references_ = words(rows);
    moreSeen_ = words(rows);
    querySizes_ = words(rows);
    if (OnlineSoftmax::mayBeLong(op_)) carried_ = words(rows * blocking_.totalsInRow());
  }

  Ref real(double value) { return builder_.real(kFloat, value); }
  int rowsOf(const Work& work) const { return work.tile.vectors * lanes_; }
  DimExpr totalOffset(DimExpr firstRow, DimExpr element) const {
    return firstRow * blocking_.totalsInRow() + element * lanes_;
  }
  DType wordType() const { return hasPairs_ ? DType::Int32 : kFloat; }
  DimExpr wordsFor(DimExpr factors) const {
    return builder_.name(ceilDiv(factors, blocking_.factorsInWord));
  }

  void forVectorsOfRows(void (ManyRows::*body)(DimExpr firstRow)) {
    builder_.loop(0, task_.rows(), lanes_, [&](DimExpr firstRow) { (this->*body)(firstRow); });
  }

  // In groups that can be transposed, and then in smaller ones.
  void forGroups(DimExpr count, const std::function<void(DimExpr first, int count)>& body) {
    builder_.forStrips(0, count, 1, AttentionTask::kTransposed, [&](const auto& strips) {
      body(strips[0].first, static_cast<int>(strips.size()));
    });
  }

  // Two vectors of factors, as one of words.
  Ref paired(Ref first, Ref second) {
    std::vector<int> picks;
    for (int lane = 0; lane < lanes_; ++lane) picks.insert(picks.end(), {lane, lanes_ + lane});
    return builder_.cast(builder_.shuffle(first, second, picks), DType::BFloat16);
  }

  // ---- The rows

  // In float32 they take the scale along. In bfloat16 that would round them once more.
  void copyQueries(DimExpr firstRow) {
    using enum ScalarOp;
    const Ref scale = task_.loadScale();
    const Ref zeros = builder_.zero({kFloat, lanes_});
    const Ref sizes = builder_.variable(zeros);
    const auto copy = [&](DimExpr first, int count) {
      const Refs elements = task_.loadAcross(task_.query, firstRow, first, count);
      for (int i = 0; i < count; ++i) {
        const Ref scaled = builder_.apply(Mul, {elements[i], scale});
        if (maySkipHiddenKeys(op_)) {
          builder_.set(sizes,
                       builder_.apply(Add, {builder_.get(sizes), builder_.apply(Abs, {scaled})}));
        }
        if (i % blocking_.factorsInWord != 0) continue;
        const DimExpr word = floorDiv(first + i, blocking_.factorsInWord);
        queries_.store(
            hasPairs_ ? paired(elements[i], i + 1 < count ? elements[i + 1] : zeros) : scaled,
            firstRow * blocking_.keyStride + word * lanes_);
      }
    };
    constexpr int kGroup = AttentionTask::kTransposed;
    const DimExpr inGroups = floorDiv(op_.depth, kGroup) * kGroup;
    builder_.loop(0, inGroups, kGroup, [&](DimExpr first) { copy(first, kGroup); });
    for (int rest = 1; rest < kGroup; ++rest) {
      builder_.when(equal(mod(op_.depth, kGroup), rest), [&] { copy(inGroups, rest); });
    }
    if (!op_.causal) return;
    querySizes_.store(builder_.get(sizes), firstRow);
    // Beyond those that the first row sees, so that they fit a lane.
    const Refs counts = mapTo(sequence(0, lanes_), [&](int64_t lane) {
      const DimExpr more = task_.keysSeenBy(firstRow + lane) - task_.keysSeenBy(0);
      return builder_.cast(builder_.index(more), DType::Int32);
    });
    moreSeen_.store(builder_.pack(counts), firstRow);
  }

  void forTotals(DimExpr firstRow, const std::function<void(DimExpr offset)>& body) {
    builder_.forStrips(0, blocking_.totalsInRow(), 1, 4, [&](const auto& elements) {
      for (const Strip& element : elements) body(totalOffset(firstRow, element.first));
    });
  }

  void clearTotals(DimExpr firstRow) {
    references_.fill(OnlineSoftmax::kFirstReference, firstRow, lanes_);
    forTotals(firstRow, [&](DimExpr offset) { totals_.fill(0, offset, lanes_); });
    softmax_.ifLong(
        [&] { forTotals(firstRow, [&](DimExpr offset) { carried_.fill(0, offset, lanes_); }); });
  }

  void storeResults(DimExpr firstRow) {
    softmax_.ifLong([&] {
      forTotals(firstRow,
                [&](DimExpr offset) { totals_.store(carried_.load(offset, lanes_), offset); });
    });
    const auto total = [&](DimExpr element) {
      return totals_.load(totalOffset(firstRow, element), lanes_);
    };
    const Ref factor = softmax_.normalizer(total(blocking_.valueStride));
    forGroups(op_.valueDepth, [&](DimExpr first, int count) {
      const Refs results = mapTo(sequence(0, count), [&](int64_t i) {
        return builder_.apply(ScalarOp::Mul, {total(first + i), factor});
      });
      task_.storeAcross(results, firstRow, first);
    });
  }

  // ---- The blocks of keys

  // Starts again with all keys if the hidden ones may matter.
  void addSeenKeys() {
    const Ref isDue = builder_.variable(builder_.index(1));
    builder_.loop(0, 2, 1, [&](DimExpr attempt) {
      builder_.when(equal(builder_.name(builder_.get(isDue)), 1), [&] {
        addKeys([&](DimExpr row) {
          return builder_.name(max(task_.keysSeenBy(row), attempt * op_.keys));
        });
        builder_.set(isDue, builder_.index(0));
        builder_.when(allOf({equal(attempt, 0), atMost(task_.keysSeenBy(0) + 1, op_.keys)}),
                      [&] { builder_.set(isDue, hiddenKeysMayMatter()); });
      });
    });
  }

  // An index that is 0 or 1.
  Ref hiddenKeysMayMatter() {
    const HiddenKeys hidden(task_);
    const Ref doubts = builder_.variable(builder_.zero({kFloat, lanes_}));
    builder_.loop(0, task_.rows(), lanes_, [&](DimExpr row) {
      const Ref isSure =
          hidden.areNegligible(querySizes_.load(row, lanes_), references_.load(row, lanes_));
      builder_.set(doubts,
                   builder_.apply(ScalarOp::Select, {isSure, builder_.get(doubts), real(1)}));
    });
    return builder_.cast(builder_.reduceLanes(builder_.get(doubts), ScalarOp::Max), DType::Int64);
  }

  void addKeys(const std::function<DimExpr(DimExpr row)>& keysFor) {
    forVectorsOfRows(&ManyRows::clearTotals);
    const DimExpr end = keysFor(task_.rows() - 1);
    builder_.loop(0, end, blocking_.keysInBlock, [&](DimExpr firstKey) {
      const DimExpr keys =
          nameWithin(builder_, min(end - firstKey, blocking_.keysInBlock), {1, Range::kNoMax});
      copyBlock(firstKey, keys);
      const auto addTile = [&](const AttentionTile& tile, DimExpr firstRow) {
        Work work = {tile, firstRow, firstKey, keys};
        if (const DimExpr needed = keysFor(firstRow + rowsOf(work) - 1); needed != end) {
          work.keys = builder_.name(max(min(needed - firstKey, keys), 0));
        }
        builder_.when(atLeast(work.keys, 1), [&] { addBlock(work); });
      };
      const int64_t wideRows = blocking_.wideRows();
      // A wide tile may end in a partial vector.
      const DimExpr wideEnd =
          builder_.name(floorDiv(task_.rows() + lanes_ - 1, wideRows) * wideRows);
      builder_.loop(0, wideEnd, wideRows, [&](DimExpr row) { addTile(blocking_.wide, row); });
      builder_.loop(wideEnd, task_.rows(), lanes_,
                    [&](DimExpr row) { addTile(blocking_.narrow, row); });
    });
  }

  // In place, the keys of one head often lie a power of two apart, and share a few cache sets.
  void copyBlock(DimExpr firstKey, DimExpr keys) {
    const auto forStrips = [&](const AttentionTensor& tensor, const auto& body) {
      builder_.forStrips(0, tensor.length, lanes_, 4,
                         [&](const auto& strips) { std::ranges::for_each(strips, body); });
    };
    const auto load = [&](const AttentionTensor& tensor, DimExpr key, const Strip& strip) {
      return task_.loadAlong(tensor, task_.keyAt(tensor, firstKey + key), strip);
    };
    builder_.loop(0, keys, 1, [&](DimExpr key) {
      forStrips(task_.key, [&](const Strip& strip) {
        const Ref elements = load(task_.key, key, strip);
        keyBlock_.store(builder_.cast(elements, hasPairs_ ? DType::BFloat16 : kFloat),
                        key * blocking_.keyStride + floorDiv(strip.first, blocking_.factorsInWord));
      });
    });
    builder_.loop(0, wordsFor(keys), 1, [&](DimExpr word) {
      const DimExpr key = word * blocking_.factorsInWord;
      forStrips(task_.value, [&](const Strip& strip) {
        Ref elements = load(task_.value, key, strip);
        if (hasPairs_) {
          const auto next = [&] { return Refs{load(task_.value, key + 1, strip)}; };
          const auto zeros = [&] { return Refs{builder_.zero({kFloat, lanes_})}; };
          elements = paired(elements, builder_.choose(atMost(key + 2, keys), next, zeros)[0]);
        }
        valueBlock_.store(elements, word * blocking_.valueStride + strip.first);
      });
    });
  }

  void addBlock(const Work& work) {
    multiplyKeys(work);
    for (const AttentionMask& mask : task_.masks) applyMask(work, mask);
    if (op_.causal) hideLaterKeys(work);
    // The softmax takes the keys in pairs.
    scores_.fill(-OnlineSoftmax::kInfinity, work.keys * rowsOf(work), rowsOf(work));
    weighScores(work, moveReferences(work));
    multiplyValues(work);
    softmax_.ifLong([&] {
      builder_.loop(0, rowsOf(work), lanes_, [&](DimExpr row) {
        forTotals(work.firstRow + row, [&](DimExpr offset) {
          softmax_.carry(totals_, carried_, offset, factors_.load(row, lanes_), lanes_);
        });
      });
    });
  }

  // ---- The two products

  Refs multiply(const AttentionTile& tile, DimExpr depth,
                const std::function<Ref(DimExpr word, int64_t firstRow)>& left,
                const std::function<Ref(DimExpr word, int column)>& right) {
    constexpr int kUnroll = 2;
    const TileSums sums(builder_, lanes_, tile.columns * tile.vectors);
    builder_.forStrips(0, wordsFor(depth), 1, kUnroll, [&](const auto& steps) {
      for (const Strip& step : steps) {
        const Refs vectors = mapTo(sequence(0, tile.vectors),
                                   [&](int64_t i) { return left(step.first, i * lanes_); });
        sums.add(vectors, std::bind_front(right, step.first));
      }
    });
    return sums.results();
  }

  // A known count is shared evenly, since a tile of few columns waits for its sums. Otherwise the
  // last tile computes its further columns from whatever lies in scratch memory, to no effect.
  void forColumns(const AttentionTile& tile, DimExpr count,
                  const std::function<void(DimExpr first, const AttentionTile&)>& body) {
    const auto cover = [&](DimExpr begin, DimExpr end, int64_t columns) {
      builder_.loop(begin, end, columns,
                    [&](DimExpr first) { body(first, {tile.vectors, static_cast<int>(columns)}); });
    };
    const int64_t known = count.constant().value_or(0);
    if (known == 0) return cover(0, count, tile.columns);
    const int64_t tiles = piecesOf(known, tile.columns), fewer = known / tiles;
    const int64_t boundary = known % tiles * (fewer + 1);
    cover(0, boundary, fewer + 1);
    cover(boundary, known, fewer);
  }

  void multiplyKeys(const Work& work) {
    const Ref scale = task_.loadScale();
    forColumns(work.tile, work.keys, [&](DimExpr firstKey, const AttentionTile& tile) {
      const auto queries = [&](DimExpr word, int64_t row) {
        return queries_.load((work.firstRow + row) * blocking_.keyStride + word * lanes_, lanes_,
                             wordType());
      };
      const auto key = [&](DimExpr word, int column) {
        return keyBlock_.load((firstKey + column) * blocking_.keyStride + word, 1, wordType());
      };
      DimExpr offset = firstKey * rowsOf(work);
      for (const Ref sum : multiply(tile, op_.depth, queries, key)) {
        scores_.store(hasPairs_ ? builder_.apply(ScalarOp::Mul, {sum, scale}) : sum, offset);
        offset = offset + lanes_;
      }
    });
  }

  void multiplyValues(const Work& work) {
    forColumns(work.tile, op_.valueDepth, [&](DimExpr firstElement, const AttentionTile& tile) {
      const auto weights = [&](DimExpr word, int64_t row) {
        return scores_.load(word * rowsOf(work) + row, lanes_, wordType());
      };
      const auto value = [&](DimExpr word, int column) {
        return valueBlock_.load(word * blocking_.valueStride + firstElement + column, 1,
                                wordType());
      };
      addToTotals(work, firstElement, multiply(tile, work.keys, weights, value));
    });
  }

  // The sums are a block's, by element and then by vector.
  void addToTotals(const Work& work, DimExpr firstElement, const Refs& sums) {
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      const int64_t row = i % work.tile.vectors * lanes_;
      const DimExpr offset = totalOffset(work.firstRow + row, firstElement + i / work.tile.vectors);
      const Refs terms = {totals_.load(offset, lanes_), factors_.load(row, lanes_), sums[i]};
      totals_.store(builder_.apply(ScalarOp::MulAdd, terms), offset);
    }
  }

  // ---- The softmax. Most of it takes a tile's rows as one long vector, which LLVM splits.

  // One register at a time, so that the pointers to its rows stay in registers too.
  void applyMask(const Work& work, const AttentionMask& mask) {
    builder_.loop(0, rowsOf(work), lanes_, [&](DimExpr row) {
      forGroups(work.keys, [&](DimExpr first, int count) {
        const auto load = [&](const AttentionTensor& tensor) {
          return task_.loadAcross(tensor, work.firstRow + row, work.firstKey + first, count);
        };
        const Refs conditions = mask.condition ? load(*mask.condition) : Refs(count, loop::kNone);
        const Refs values = load(mask.values);
        for (int i = 0; i < count; ++i) {
          const DimExpr offset = (first + i) * rowsOf(work) + row;
          scores_.store(softmax_.masked(scores_.load(offset, lanes_), conditions[i], values[i]),
                        offset);
        }
      });
    });
  }

  void hideLaterKeys(const Work& work) {
    using enum ScalarOp;
    const Ref moreSeen = moreSeen_.load(work.firstRow, rowsOf(work), DType::Int32);
    const DimExpr first = builder_.name(max(task_.keysSeenBy(work.firstRow) - work.firstKey, 0));
    builder_.loop(first, work.keys, 1, [&](DimExpr key) {
      const DimExpr further = min(work.firstKey + key - task_.keysSeenBy(0), blocking_.rowsInTask);
      const Ref isSeen =
          builder_.apply(Less, {builder_.cast(builder_.index(further), DType::Int32), moreSeen});
      const Ref scores = scores_.load(key * rowsOf(work), rowsOf(work));
      scores_.store(builder_.apply(Select, {isSeen, scores, softmax_.hidden(scores)}),
                    key * rowsOf(work));
    });
  }

  Ref combineHalves(Ref vector, ScalarOp combiner) {
    const int half = builder_.typeOf(vector).lanes / 2;
    return builder_.apply(
        combiner, {builder_.extract(vector, 0, half), builder_.extract(vector, half, half)});
  }

  // Gives the new references, and stores the factors that bring the totals to them.
  Ref moveReferences(const Work& work) {
    const int rows = rowsOf(work);
    const Ref before = references_.load(work.firstRow, rows);
    const Ref largest = builder_.variable(builder_.concat(Refs{before, before}));
    builder_.loop(0, work.keys, 2, [&](DimExpr key) {
      const Ref scores = scores_.load(key * rows, 2 * rows);
      builder_.set(largest, builder_.apply(ScalarOp::Max, {builder_.get(largest), scores}));
    });
    const Ref after = softmax_.follow(before, combineHalves(builder_.get(largest), ScalarOp::Max));
    references_.store(after, work.firstRow);
    factors_.store(softmax_.rescaling(before, after), 0);
    return after;
  }

  // Replaces the scores by their weights, and adds those to their total as they were rounded.
  void weighScores(const Work& work, Ref references) {
    constexpr int kTwoOnes = 0x3f803f80;
    const int rows = rowsOf(work);
    const Ref ones = hasPairs_ ? builder_.integer(DType::Int32, kTwoOnes) : loop::kNone;
    Refs sums(work.tile.vectors, builder_.zero({kFloat, lanes_}));
    for (Ref& sum : sums) sum = builder_.variable(sum);
    builder_.loop(0, work.keys, 2, [&](DimExpr key) {
      const Ref weights = softmax_.weights(scores_.load(key * rows, 2 * rows),
                                           builder_.concat(Refs{references, references}));
      if (!hasPairs_) scores_.store(weights, key * rows);
      for (int row = 0; row < rows; row += lanes_) {
        const Ref first = builder_.extract(weights, row, lanes_);
        const Ref second = builder_.extract(weights, rows + row, lanes_);
        const Ref sum = sums[row / lanes_];
        if (!hasPairs_) {
          const Ref both = builder_.apply(ScalarOp::Add, {first, second});
          builder_.set(sum, builder_.apply(ScalarOp::Add, {builder_.get(sum), both}));
          continue;
        }
        const DimExpr offset = key * (rows / 2) + row;
        scores_.store(paired(first, second), offset);
        builder_.set(sum, multiplyAdd(builder_, ones, scores_.load(offset, lanes_, wordType()),
                                      builder_.get(sum)));
      }
    });
    addToTotals(work, blocking_.valueStride,
                mapTo(sums, [&](Ref sum) { return builder_.get(sum); }));
  }

  loop::Builder& builder_;
  const AttentionBlocking& blocking_;
  const AttentionTask& task_;
  const prim::Attention& op_;
  OnlineSoftmax softmax_;
  int lanes_;
  bool hasPairs_;

  // For the task's rows.
  ScratchWords queries_, totals_, carried_, references_, moreSeen_, querySizes_;
  // For one block of keys, and for one tile against it.
  ScratchWords keyBlock_, valueBlock_, scores_, factors_;
};

}  // namespace

void attendManyRows(const AttentionTask& task, const AttentionBlocking& blocking) {
  ManyRows(task, blocking).emit();
}

}  // namespace pirc::cpu
