#include "quantize/search.h"

#include <cmath>
#include <map>

#include "quantize/program_copy.h"
#include "support/text.h"

namespace pirc::quantizer {
namespace {

class Search {
 public:
  Search(const Job& job, const Calibration& calibration, std::span<const Measure> measures,
         Reference& reference)
      : job_(job), calibration_(calibration), measures_(measures), reference_(reference) {
    for (size_t i = 0; i < calibration.layers.size(); ++i) {
      if (!calibration.layers[i].obstacle.empty()) continue;
      order_.push_back(i);
      cost_ += calibration.layers[i].cost;
    }
  }

  // The simulation proposes how many layers to leave, and the real program is the judge.
  SearchResult run(double maxError) {
    // Leaving `enough` is known to do, and leaving fewer than `least` is taken not to.
    size_t least = 0, enough = order_.size();
    Errors reached(measures_);
    for (size_t left = 0, round = 0; left < enough; ++round) {
      auto [errors, bound] = check(leaving(left));
      if (bound <= maxError) {
        enough = left;
        reached = std::move(errors);
      } else {
        // The steps grow, in case the simulation's samples lack what makes the error.
        least = left + std::max<size_t>((size_t{1} << round) / 4, 1);
      }
      constexpr size_t kLastRefinement = 3;
      if (bound > maxError && !simulation_) rankLayers();
      if (least >= enough || (bound <= maxError && round >= kLastRefinement)) break;
      // The goal follows how far the simulation was off here.
      constexpr double kMargin = 0.95;
      const double ratio = simulatedError(left) / bound;
      left = fewestToLeave(least, enough, kMargin * maxError * (ratio > 0 ? ratio : 1));
      // Only a real run may rule out the last layer.
      left = std::min(left, order_.size() - 1);
    }
    return {leaving(enough), std::move(reached), harms_, unmeasurable_};
  }

 private:
  Choice leaving(size_t count) const {
    Choice choice(calibration_.layers.size());
    for (size_t i = count; i < order_.size(); ++i) choice[order_[i]] = true;
    return choice;
  }

  // The errors to report, and the bound that must be within the limit.
  std::pair<Errors, double> check(const Choice& choice) {
    job_.progress.stage("compiling in int8");
    Executable quantized(copyOf(quantizedProgram(job_, calibration_, choice)), job_.machine);
    job_.progress.stage("measuring the error",
                        job_.calibrationSamples.size() + job_.samplesSetAside.size());
    Errors all(measures_), aside(measures_);
    std::map<Path, Errors> bySample;
    for (const auto* files : {&job_.calibrationSamples, &job_.samplesSetAside}) {
      for (const Path& file : *files) {
        const Sample sample = job_.read(file);
        const std::vector<Literal> outputs = quantized.run(sample),
                                   expected = reference_.run(sample);
        const Errors& own = bySample.try_emplace(file, measures_, outputs, expected).first->second;
        all += own;
        if (files == &job_.samplesSetAside) aside += own;
        job_.progress.advance();
      }
    }
    if (worstFirst_.empty()) {
      for (const auto& [file, own] : bySample) {
        const Errors& whole = contains(job_.samplesSetAside, file) ? aside : all;
        if (std::isinf(own.worst()) && std::isinf(whole.worst())) unmeasurable_.push_back(file);
      }
      worstFirst_ = job_.calibrationSamples;
      std::ranges::stable_sort(worstFirst_, std::greater(),
                               [&](const Path& file) { return bySample.at(file).squaresIn(all); });
    }
    return {job_.samplesSetAside.empty() ? all : aside, std::max(all.bound(), aside.bound())};
  }

  // As many samples as can each be run so often in some seconds.
  std::span<const Path> samplesFor(size_t runs) const {
    constexpr double kMultiplications = 4e11, kFewest = 2, kMost = 48;
    const double affordable = std::clamp(kMultiplications / (cost_ * runs), kFewest, kMost);
    return std::span(worstFirst_)
        .first(std::min(static_cast<size_t>(affordable), worstFirst_.size()));
  }

  // The errors with each setting of the switches.
  std::vector<Errors> simulate(const std::vector<Literal>& settings, std::span<const Path> files,
                               const std::string& stage) {
    job_.progress.stage(stage, settings.size() * files.size());
    std::vector<Errors> errors(settings.size(), Errors(measures_));
    for (const Path& file : files) {
      Sample sample = job_.read(file);
      const std::vector<Literal> expected = reference_.run(sample);
      for (size_t i = 0; i < settings.size(); ++i) {
        sample.inputs.push_back(settings[i]);
        errors[i] += Errors(measures_, simulation_->run(sample), expected);
        sample.inputs.pop_back();
        job_.progress.advance();
      }
    }
    return errors;
  }

  // Puts first the layers that add the most to the squared error for the time that they save.
  void rankLayers() {
    job_.progress.stage("compiling the simulation");
    simulation_.emplace(copyOf(simulatedProgram(job_, calibration_)), job_.machine);
    const auto alone = [&](size_t layer) {
      return switchesForLayer(job_.graph, calibration_, layer);
    };
    const std::vector<Errors> errors =
        simulate(mapTo(order_, alone), samplesFor(order_.size()), "measuring each layer's harm");
    harms_.resize(calibration_.layers.size());
    std::vector<double> ratios(harms_.size());
    for (size_t i = 0; i < order_.size(); ++i) {
      harms_[order_[i]] = errors[i].worst();
      ratios[order_[i]] = errors[i].squaresIn(errors[i]) / calibration_.layers[order_[i]].cost;
    }
    std::ranges::stable_sort(order_, std::greater(), [&](size_t layer) { return ratios[layer]; });
  }

  double simulatedError(size_t left) {
    if (const auto known = simulated_.find(left); known != simulated_.end()) return known->second;
    constexpr size_t kLikelyTrials = 8;
    const Literal switches = switchesFor(job_.graph, calibration_, leaving(left));
    const std::string stage = fmt::format("trying {} in float32", counted(left, "layer"));
    return simulated_[left] = simulate({switches}, samplesFor(kLikelyTrials), stage)[0].bound();
  }

  size_t fewestToLeave(size_t least, size_t enough, double goal) {
    while (least < enough) {
      const size_t middle = (least + enough) / 2;
      if (simulatedError(middle) <= goal) {
        enough = middle;
      } else {
        least = middle + 1;
      }
    }
    return enough;
  }

  const Job& job_;
  const Calibration& calibration_;
  std::span<const Measure> measures_;
  Reference& reference_;
  // The layers that can be in int8. Once they are ranked, the first are the first to stay in float.
  std::vector<size_t> order_;
  double cost_ = 0;
  // The calibration samples, by their part in the error with every layer in int8.
  std::vector<Path> worstFirst_;
  std::vector<Path> unmeasurable_;
  std::optional<Executable> simulation_;
  std::vector<double> harms_;
  // By the number of layers left in float.
  std::map<size_t, double> simulated_;
};

}  // namespace

SearchResult chooseLayers(const Job& job, const Calibration& calibration,
                          std::span<const Measure> measures, Reference& reference,
                          double maxError) {
  return Search(job, calibration, measures, reference).run(maxError);
}

}  // namespace pirc::quantizer
