// `pirc run`
#include "driver/intermediates.h"
#include "ir/lexer.h"
#include "local_ranks.h"
#include "print.h"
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

// Both by local rank.
std::vector<Results> resultsOf(const LocalRanks& ranks, const std::vector<NamedInputs>& inputs) {
  std::vector<Results> all(ranks.count());
  ranks.run([&](size_t rank, Session& session) {
    Results& results = all[rank];
    for (const Tensor& output : session.context().run(session.arrange(inputs[rank]))) {
      results.push_back(
          {pirc_output_info(session.model(), results.size())->name, literalOf(output)});
    }
  });
  return all;
}

// Numbered, so that the files sort in the program's order and no two names meet.
std::string valueFileName(size_t number, std::string_view name) {
  constexpr size_t kLongest = 100;
  std::string stem(name.substr(0, kLongest));
  const auto isOdd = [](unsigned char c) { return std::isalnum(c) == 0 && c != '.'; };
  std::ranges::replace_if(stem, isOdd, '_');
  return fmt::format("{:04}-{}.npy", number, stem);
}

struct Delivery {
  std::vector<OutputFile> files;
  std::vector<Path> folders;
  std::string summary;
};

void addOutputFiles(Delivery& delivery, const Path& folder, const Results& results) {
  delivery.folders.push_back(folder);
  for (size_t i = 0; i < results.size(); ++i) {
    const Path file = folder / fmt::format("{}.npy", i);
    delivery.files.push_back({file, formatNpy(results[i].tensor)});
    delivery.summary +=
        fmt::format("{}: {} {}\n", file.string(), inQuotes(results[i].name), results[i].typeText());
  }
}

// Making a value an output keeps it from being fused away, so this compiles the model anew.
void addValueFiles(Delivery& delivery, const Path& given, LocalRanks ranks,
                   const std::vector<NamedInputs>& inputs) {
  std::vector<std::vector<Intermediate>> values;
  for (size_t rank = 0; rank < ranks.count(); ++rank) {
    CompileOptions& options = ranks.options(rank).compile;
    values.push_back(intermediatesOf(options.model));
    options.lowering.argmaxOutputs.clear();
    options.model.outputs = mapTo(values[rank], [](const auto& value) { return value.name; });
  }
  const std::vector<Results> results = resultsOf(ranks, inputs);
  for (size_t rank = 0; rank < ranks.count(); ++rank) {
    const Path& folder = delivery.folders.emplace_back(ranks.folderOf(rank, given));
    std::string table = "file\tvalue\top\ttype\n";
    for (size_t i = 0; i < values[rank].size(); ++i) {
      const auto& [name, op] = values[rank][i];
      const NamedResult& result = results[rank][i];
      const std::string file = valueFileName(i, name);
      delivery.files.push_back({folder / file, formatNpy(result.tensor)});
      table += fmt::format("{}\t{}\t{}\t{}\n", file, inQuotes(name), isWord(op) ? op : inQuotes(op),
                           result.typeText());
    }
    delivery.files.push_back({folder / "values.tsv", table});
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
  std::vector<NamedInputs> inputs(ranks.count());
  for (size_t rank = 0; rank < ranks.count(); ++rank) {
    for (const std::string& flag : ranks.options(rank).inputs) {
      const auto [name, file] = nameAndValue(flag);
      addInput(inputs[rank], name, readTensorFile(file));
    }
  }

  Delivery delivery;
  const std::vector<Results> results = resultsOf(ranks, inputs);
  for (size_t rank = 0; rank < ranks.count(); ++rank) {
    addOutputFiles(delivery, ranks.folderOf(rank, options.outputDirectory), results[rank]);
  }
  if (options.valuesDirectory) addValueFiles(delivery, *options.valuesDirectory, ranks, inputs);
  for (const Path& folder : delivery.folders) createDirectories(folder);
  replaceFiles(delivery.files);
  show("{}", delivery.summary);
  return 0;
}

}  // namespace pirc::cli
