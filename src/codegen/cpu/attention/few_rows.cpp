// Keys and values are read where they lie, once for all the rows, with their depth across the
// lanes. In the softmax the keys lie across the lanes. While a block's keys are multiplied its
// values are prefetched, so that two streams keep the memory busy.
#include "codegen/cpu/attention/few_rows.h"

#include "codegen/cpu/attention/attention_blocking.h"
#include "codegen/cpu/attention/online_softmax.h"
#include "codegen/cpu/zip.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

using loop::Address;
using loop::Ref;
using loop::Refs;

constexpr int64_t kStreamedKeys = 64;

// The heads of a group, or all rows if they are known, in equal tiles.
int rowsInStreamedTile(const prim::Attention& op, const VectorUnit& unit) {
  // With four keys or vectors, their sums and operands fill the registers.
  const int64_t most = !unit.hasFewRegisters() ? 4 : unit.hasFma ? 3 : 2;
  const DimExpr known = op.groupSize * op.queries.constant().value_or(1);
  const int64_t rows = std::max<int64_t>(known.constant().value_or(2), 1);
  return static_cast<int>(piecesOf(rows, piecesOf(rows, most)));
}

void forVectorsOf(const AttentionTask& task, DimExpr count,
                  const std::function<void(const Strip&)>& body) {
  task.builder.forStrips(0, count, task.lanes, 1, [&](const auto& strips) { body(strips[0]); });
}

class FewRows {
 public:
  FewRows(const AttentionTask& task, const VectorUnit& unit, const KeySplit& split)
      : builder_(task.builder),
        task_(task),
        op_(task.op),
        split_(split),
        softmax_(builder_, op_),
        lanes_(task.lanes),
        tileRows_(rowsInStreamedTile(op_, unit)),
        queryStride_(roomFor(op_.depth, lanes_)),
        sumsOffset_(roomFor(op_.valueDepth, lanes_)),
        scoreStride_(kStreamedKeys + lanes_) {
    int64_t used = 0;
    const auto forEachRow = [&](int64_t count) {
      return ScratchWords(builder_, used, roomFor(split.mostRows, tileRows_) * count);
    };
    queries_ = forEachRow(queryStride_);
    scores_ = forEachRow(scoreStride_);
    totals_ = forEachRow(totalsInRow());
    carried_ = forEachRow(totalsInRow());
    references_ = forEachRow(1);
    factors_ = forEachRow(1);
  }

  void emit(DimExpr piece, const std::function<Address()>& partials) {
    forRows(&FewRows::startRow);
    const DimExpr begin = builder_.name(piece * split_.keysInPiece);
    const DimExpr end = builder_.name(min(begin + split_.keysInPiece, op_.keys));
    builder_.loop(begin, end, kStreamedKeys, [&](DimExpr firstKey) {
      firstKey_ = firstKey;
      keys_ = nameWithin(builder_, min(end - firstKey, kStreamedKeys), {1, Range::kNoMax});
      builder_.loop(0, task_.rows(), tileRows_, [&](DimExpr row) { multiplyKeys(row); });
      forRows(&FewRows::weighScores);
      builder_.loop(0, task_.rows(), tileRows_, [&](DimExpr row) { multiplyValues(row); });
      softmax_.ifLong([&] { forRows(&FewRows::carryTotals); });
    });
    builder_.loop(0, task_.rows(), 1, [&](DimExpr row) {
      softmax_.ifLong([&] {
        forTotals(row,
                  [&](DimExpr offset) { totals_.store(carried_.load(offset, lanes_), offset); });
      });
      const Ref sums = totals_.load(row * totalsInRow() + sumsOffset_, lanes_);
      const Ref sum = builder_.reduceLanes(sums, ScalarOp::Add);
      builder_.when(
          equal(split_.isSplit, 0), [&] { storeResult(row, sum); },
          [&] { storePartial(row, sum, partialAt(partials(), row, piece)); });
    });
  }

 private:
  static constexpr DType kFloat = DType::Float32;

  // A row's totals are those of the value's elements, and then a vector of sums of weights.
  int64_t totalsInRow() const { return sumsOffset_ + lanes_; }

  // With those that only fill the last tile.
  void forRows(void (FewRows::*body)(DimExpr row)) {
    builder_.loop(0, ceilDiv(task_.rows(), tileRows_) * tileRows_, 1,
                  [&](DimExpr row) { (this->*body)(row); });
  }

  void forTotals(DimExpr row, const std::function<void(DimExpr offset)>& body) {
    builder_.loop(0, totalsInRow(), lanes_,
                  [&](DimExpr element) { body(row * totalsInRow() + element); });
  }

  void startRow(DimExpr row) {
    const Ref scale = task_.loadScale();
    forVectorsOf(task_, op_.depth, [&](const Strip& strip) {
      const Ref elements = task_.loadAlong(task_.query, task_.rowAt(task_.query, row), strip);
      queries_.store(builder_.apply(ScalarOp::Mul, {elements, scale}),
                     row * queryStride_ + strip.first);
    });
    references_.fill(OnlineSoftmax::kFirstReference, row);
    forTotals(row, [&](DimExpr offset) { totals_.fill(0, offset, lanes_); });
    softmax_.ifLong(
        [&] { forTotals(row, [&](DimExpr offset) { carried_.fill(0, offset, lanes_); }); });
  }

  void multiplyKeys(DimExpr firstRow) {
    constexpr int kKeys = AttentionTask::kTransposed, kUnroll = 4;
    builder_.loop(0, keys_, kKeys, [&](DimExpr first) {
      std::vector<Address> starts;
      for (int i = 0; i < kKeys; ++i) {
        const DimExpr key = builder_.name(firstKey_ + min(first + i, keys_ - 1));
        starts.push_back(task_.keyAt(task_.key, key));
        task_.prefetchAlong(task_.value, task_.keyAt(task_.value, key), 0,
                            op_.valueDepth.range().max);
      }
      const TileSums sums(builder_, lanes_, kKeys * tileRows_);
      builder_.forStrips(0, op_.depth, lanes_, kUnroll, [&](const auto& strips) {
        for (const Strip& strip : strips) {
          const Refs queries = mapTo(sequence(0, tileRows_), [&](int64_t row) {
            return queries_.load((firstRow + row) * queryStride_ + strip.first, lanes_);
          });
          sums.add(queries, [&](int i) { return task_.loadAlong(task_.key, starts[i], strip); });
        }
      });
      const Refs results = sums.results();
      for (int row = 0; row < tileRows_; ++row) {
        const Refs ofRow =
            mapTo(sequence(0, kKeys), [&](int64_t i) { return results[i * tileRows_ + row]; });
        scores_.store(sumsOfLanes(ofRow), (firstRow + row) * scoreStride_ + first);
      }
    });
  }

  // Of four vectors, as four lanes.
  Ref sumsOfLanes(const Refs& vectors) {
    const auto add = [&](Ref a, Ref b) { return builder_.apply(ScalarOp::Add, {a, b}); };
    const Refs zipped = zipChunks(builder_, vectors);
    Ref sums = add(add(zipped[0], zipped[1]), add(zipped[2], zipped[3]));
    for (int half = lanes_ / 2; half >= std::ssize(vectors); half /= 2) {
      const Ref low = builder_.extract(sums, 0, half);
      sums = add(low, builder_.extract(sums, half, half));
    }
    return sums;
  }

  void applyMasks(DimExpr row) {
    const auto offsetOf = [&](DimExpr key) { return row * scoreStride_ + key; };
    for (const AttentionMask& mask : task_.masks) {
      forVectorsOf(task_, keys_, [&](const Strip& strip) {
        const auto load = [&](const AttentionTensor& tensor) {
          return task_.loadAlong(tensor, task_.rowAt(tensor, row),
                                 {firstKey_ + strip.first, lanes_, strip.count});
        };
        const Ref scores = scores_.load(offsetOf(strip.first), lanes_);
        const Ref condition = mask.condition ? load(*mask.condition) : loop::kNone;
        scores_.store(softmax_.masked(scores, condition, load(mask.values)), offsetOf(strip.first));
      });
    }
    if (op_.causal) {
      const DimExpr seen = builder_.name(max(task_.keysSeenBy(row) - firstKey_, 0));
      builder_.loop(seen, keys_, lanes_, [&](DimExpr key) {
        const Ref hidden = softmax_.hidden(scores_.load(offsetOf(key), lanes_));
        scores_.store(builder_.splat(hidden, lanes_), offsetOf(key));
      });
    }
    scores_.fill(-OnlineSoftmax::kInfinity, offsetOf(keys_), lanes_);
  }

  // Replaces the scores by their weights, and stores the factor that brings the totals to them.
  void weighScores(DimExpr row) {
    using enum ScalarOp;
    applyMasks(row);
    const auto combine = [&](ScalarOp combiner, Ref initial, const auto& termAt) {
      const Ref all = builder_.variable(builder_.splat(initial, lanes_));
      builder_.loop(0, keys_, lanes_, [&](DimExpr key) {
        const Ref term = termAt(row * scoreStride_ + key);
        builder_.set(all, builder_.apply(combiner, {builder_.get(all), term}));
      });
      return builder_.get(all);
    };
    const Ref before = references_.load(row);
    const Ref largest = combine(Max, before, [&](DimExpr at) { return scores_.load(at, lanes_); });
    const Ref after = softmax_.follow(before, builder_.reduceLanes(largest, Max));
    references_.store(after, row);
    factors_.store(softmax_.rescaling(before, after), row);
    const Ref sums = combine(Add, builder_.real(kFloat, 0), [&](DimExpr at) {
      const Ref weights = softmax_.weights(scores_.load(at, lanes_), after);
      scores_.store(weights, at);
      return weights;
    });
    addToTotals(row, sumsOffset_, sums);
  }

  void addToTotals(DimExpr row, DimExpr element, Ref sums) {
    const DimExpr offset = row * totalsInRow() + element;
    const Refs terms = {totals_.load(offset, lanes_), factors_.load(row), sums};
    totals_.store(builder_.apply(ScalarOp::MulAdd, terms), offset);
  }

  void multiplyValues(DimExpr firstRow) {
    const int vectors = tileRows_ == 1 ? 8 : 4;
    builder_.forStrips(0, op_.valueDepth, lanes_, vectors, [&](const auto& strips) {
      const auto columns = static_cast<int>(strips.size());
      const TileSums sums(builder_, lanes_, columns * tileRows_);
      builder_.loop(0, keys_, 1, [&](DimExpr key) {
        // A dense run of float32 keys comes 15% faster if it is left to the hardware.
        if (isHalf(task_.key.dtype) || !task_.key.hasAdjacentRows()) {
          task_.prefetchAlong(task_.key, task_.keyAt(task_.key, firstKey_ + kStreamedKeys + key),
                              strips[0].first, int64_t{columns} * lanes_);
        }
        const Refs weights = mapTo(sequence(0, tileRows_), [&](int64_t row) {
          return scores_.load((firstRow + row) * scoreStride_ + key);
        });
        const Address start = task_.keyAt(task_.value, firstKey_ + key);
        sums.add(weights, [&](int i) { return task_.loadAlong(task_.value, start, strips[i]); });
      });
      const Refs results = sums.results();
      for (int i = 0; i < std::ssize(results); ++i) {
        addToTotals(firstRow + i % tileRows_, strips[i / tileRows_].first, results[i]);
      }
    });
  }

  void carryTotals(DimExpr row) {
    forTotals(row, [&](DimExpr offset) {
      softmax_.carry(totals_, carried_, offset, factors_.load(row), lanes_);
    });
  }

  void storeResult(DimExpr row, Ref sumOfWeights) {
    const Ref factor = softmax_.normalizer(sumOfWeights);
    forVectorsOf(task_, op_.valueDepth, [&](const Strip& strip) {
      const Ref totals = totals_.load(row * totalsInRow() + strip.first, lanes_);
      task_.storeAlong(builder_.apply(ScalarOp::Mul, {totals, factor}),
                       task_.rowAt(task_.result, row), strip);
    });
  }

  Address partialAt(Address partials, DimExpr row, DimExpr piece) {
    return builder_.advance(partials, kFloat, (piece * split_.rows + row) * split_.floatsInPartial);
  }

  void storePartial(DimExpr row, Ref sumOfWeights, Address partial) {
    const auto at = [&](DimExpr element) { return builder_.advance(partial, kFloat, element); };
    forVectorsOf(task_, op_.valueDepth, [&](const Strip& strip) {
      builder_.store(totals_.load(row * totalsInRow() + strip.first, lanes_), at(strip.first),
                     strip.count);
    });
    builder_.store(sumOfWeights, at(op_.valueDepth));
    builder_.store(references_.load(row), at(op_.valueDepth + 1));
  }

  loop::Builder& builder_;
  const AttentionTask& task_;
  const prim::Attention& op_;
  const KeySplit& split_;
  OnlineSoftmax softmax_;
  int lanes_, tileRows_;
  int64_t queryStride_, sumsOffset_, scoreStride_;
  ScratchWords queries_, scores_, totals_, carried_, references_, factors_;
  // The block that is being emitted.
  DimExpr firstKey_, keys_;
};

}  // namespace

KeySplit::KeySplit(const prim::Attention& op)
    : mostRows(std::clamp<int64_t>(op.groupSize.constant().value_or(0), 8, 16)),
      rows(op.groupSize * op.queries),
      pieces(1),
      keysInPiece(op.keys),
      floatsInPartial(op.valueDepth + 2) {
  // Merging a piece takes about as long as eight of its keys, and one thread does that for all.
  constexpr int64_t kEnoughTasks = 64, kLeastBlocks = 3;
  if (op.keys.range().max <= kLeastBlocks * kStreamedKeys || decide(applies()) == false ||
      op.keys == op.queries) {
    return;
  }
  const DimExpr isFew = max(min(mostRows + 1 - rows, 1), 0);
  const DimExpr wanted = max(isFew * floorDiv(kEnoughTasks, max(op.batch * op.keyHeads, 1)), 1);
  keysInPiece = max(ceilDiv(op.keys, wanted * kStreamedKeys), kLeastBlocks) * kStreamedKeys;
  pieces = max(ceilDiv(op.keys, keysInPiece), 1);
  isSplit = min(pieces - 1, 1);
}

void attendFewRows(const AttentionTask& task, const VectorUnit& unit, const KeySplit& split,
                   DimExpr piece, const std::function<Address()>& partials) {
  FewRows(task, unit, split).emit(piece, partials);
}

void mergePartials(const AttentionTask& task, const KeySplit& split, Address partials) {
  using enum ScalarOp;
  constexpr DType kFloat = DType::Float32;
  loop::Builder& builder = task.builder;
  const OnlineSoftmax softmax(builder, task.op);
  const DimExpr depth = task.op.valueDepth;
  const int lanes = task.lanes;
  int64_t used = 0;
  const ScratchWords totals(builder, used, roomFor(depth + 1, lanes));
  builder.loop(0, task.rows(), 1, [&](DimExpr row) {
    const auto at = [&](DimExpr piece, DimExpr element) {
      return builder.advance(partials, kFloat,
                             (piece * split.rows + row) * split.floatsInPartial + element);
    };
    const auto referenceOf = [&](DimExpr piece) {
      return builder.load(at(piece, depth + 1), kFloat);
    };
    const Ref largest = builder.variable(referenceOf(0));
    builder.loop(1, split.pieces, 1, [&](DimExpr piece) {
      builder.set(largest, builder.apply(Max, {builder.get(largest), referenceOf(piece)}));
    });
    forVectorsOf(task, depth + 1, [&](const Strip& strip) { totals.fill(0, strip.first, lanes); });
    builder.loop(0, split.pieces, 1, [&](DimExpr piece) {
      const Ref factor = softmax.rescaling(referenceOf(piece), builder.get(largest));
      forVectorsOf(task, depth + 1, [&](const Strip& strip) {
        const Ref terms = builder.load(at(piece, strip.first), kFloat, lanes, strip.count);
        totals.store(builder.apply(MulAdd, {terms, factor, totals.load(strip.first, lanes)}),
                     strip.first);
      });
    });
    const Ref factor = softmax.normalizer(totals.load(depth));
    forVectorsOf(task, depth, [&](const Strip& strip) {
      task.storeAlong(builder.apply(Mul, {totals.load(strip.first, lanes), factor}),
                      task.rowAt(task.result, row), strip);
    });
  });
}

}  // namespace pirc::cpu
