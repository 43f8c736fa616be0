// `pirc run`
#include <set>

#include "driver/intermediates.h"
#include "ir/lexer.h"
#include "local_ranks.h"
#include "print.h"
#include "run_folders.h"
#include "support/npy.h"
#include "support/text.h"

namespace pirc::cli {
namespace {

struct NamedResult {
  std::string name;
  Literal tensor;

  std::string typeText() const {
    return fmt::format("{}{}", nameOf(tensor.dtype()), listText(tensor.shape()));
  }
};

using Results = std::vector<NamedResult>;

// Both by local rank. `prepare` is told how many results a rank will have, before it runs.
std::vector<Results> resultsOf(const LocalRanks& ranks, std::vector<NamedInputs>& inputs,
                               const std::function<void(size_t rank, size_t count)>& prepare) {
  std::vector<Results> all(ranks.count());
  ranks.run([&](size_t rank, Session& session) {
    prepare(rank, pirc_output_count(session.model()));
    Results& results = all[rank];
    for (const Tensor& output : session.context().run(session.arrange(inputs[rank]))) {
      results.push_back(
          {pirc_output_info(session.model(), results.size())->name, literalOf(output)});
    }
  });
  return all;
}

struct Delivery {
  std::vector<OutputFile> files;
  std::vector<Path> folders;
  // What earlier runs have left. Each is replaced or removed.
  std::set<Path> earlier;
  std::string summary;

  void deliver() {
    for (const Path& folder : folders) createDirectories(folder);
    for (const OutputFile& file : files) earlier.erase(file.path);
    replaceFiles(files, std::vector(earlier.begin(), earlier.end()));
    show("{}", summary);
  }
};

// As far as that can be known before the model is compiled.
void claimFolders(Delivery& delivery, const RunOptions& options, const LocalRanks& ranks) {
  FileRoles& files = *options.execution.compile.model.files;
  const auto claim = [&](const Path& given, auto earlierFilesIn) {
    std::vector<Path> folders = ranks.foldersOfLaterRanks(given);
    for (size_t rank = 0; rank < ranks.count(); ++rank) {
      const Path& folder = folders.emplace_back(ranks.folderOf(rank, given));
      if (exists(folder) && !is_directory(folder)) {
        fail("cannot create the folder {}: a file has that name", folder.string());
      }
      delivery.folders.push_back(folder);
    }
    for (const Path& folder : folders) {
      for (const Path& file : earlierFilesIn(folder)) delivery.earlier.insert(file);
    }
  };
  claim(options.outputDirectory, earlierOutputs);
  if (options.valuesDirectory) claim(*options.valuesDirectory, earlierValues);
  for (const Path& file : delivery.earlier) files.writes(file);
  for (size_t rank = 0; rank < ranks.count(); ++rank) {
    files.writes(outputPath(ranks.folderOf(rank, options.outputDirectory), 0));
  }
}

void addOutputFiles(Delivery& delivery, const Path& given, const LocalRanks& ranks,
                    std::vector<NamedInputs>& inputs, FileRoles& files) {
  const std::vector<Results> results = resultsOf(ranks, inputs, [&](size_t rank, size_t count) {
    const Path folder = ranks.folderOf(rank, given);
    for (size_t i = 0; i < count; ++i) files.writes(outputPath(folder, i));
    checkNoFalseOutput(folder, count);
  });
  for (size_t rank = 0; rank < ranks.count(); ++rank) {
    for (size_t i = 0; const NamedResult& result : results[rank]) {
      delivery.files.push_back(outputFile(ranks.folderOf(rank, given), i++, result.tensor));
      delivery.summary += fmt::format("{}: {} {}\n", delivery.files.back().path.string(),
                                      inQuotes(result.name), result.typeText());
    }
  }
}

// Making a value an output keeps it from being fused away, so this compiles the model anew.
void addValueFiles(Delivery& delivery, const Path& given, LocalRanks ranks,
                   std::vector<NamedInputs>& inputs, FileRoles& files) {
  std::vector<std::vector<Intermediate>> values;
  for (size_t rank = 0; rank < ranks.count(); ++rank) {
    CompileOptions& options = ranks.options(rank).compile;
    values.push_back(intermediatesOf(options.model));
    options.lowering.argmaxOutputs.clear();
    options.model.outputs = mapTo(values[rank], [](const auto& value) { return value.name; });
  }
  const std::vector<Results> results = resultsOf(ranks, inputs, [&](size_t rank, size_t) {
    for (size_t i = 0; const Intermediate& value : values[rank]) {
      files.writes(ranks.folderOf(rank, given) / valueFileName(i++, value.name));
    }
  });
  for (size_t rank = 0; rank < ranks.count(); ++rank) {
    const Path folder = ranks.folderOf(rank, given);
    std::string table(kValueTableHeading);
    for (size_t i = 0; i < values[rank].size(); ++i) {
      const auto& [name, op] = values[rank][i];
      const NamedResult& result = results[rank][i];
      const std::string file = valueFileName(i, name);
      delivery.files.push_back({folder / file, formatNpy(result.tensor)});
      table += fmt::format("{}\t{}\t{}\t{}\n", file, inQuotes(name), isWord(op) ? op : inQuotes(op),
                           result.typeText());
    }
    delivery.files.push_back({valueTablePath(folder), table});
    delivery.summary += fmt::format("{}: {}\n", delivery.files.back().path.string(),
                                    counted(values[rank].size(), "value"));
  }
}

}  // namespace

int runCommand(const RunOptions& options) {
  LocalRanks ranks(options.execution);
  if (options.valuesDirectory && isLibrary(ranks.options(0).compile.model.model)) {
    throw UsageError("--dump-values needs the model itself, not a compiled library");
  }
  Delivery delivery;
  claimFolders(delivery, options, ranks);
  FileRoles& files = *options.execution.compile.model.files;
  std::vector<NamedInputs> inputs(ranks.count());
  for (size_t rank = 0; rank < ranks.count(); ++rank) {
    ExecutionOptions& own = ranks.options(rank);
    for (const std::string& flag : own.inputs) {
      const auto [name, file] = nameAndValue(flag);
      addInput(inputs[rank], name, readTensorFile(file, files));
      own.compile.model.actualShapes[name] = inputs[rank].at(name).shape();
    }
  }

  addOutputFiles(delivery, options.outputDirectory, ranks, inputs, files);
  if (options.valuesDirectory) {
    addValueFiles(delivery, *options.valuesDirectory, ranks, inputs, files);
  }
  delivery.deliver();
  return 0;
}

}  // namespace pirc::cli
