// How the commands and their flags are spelled, and how each kind of failure ends the process.
#include <pirc/runtime.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>

#include "commands.h"
#include "execution.h"
#include "faults.h"
#include "print.h"
#include "support/signal_stack.h"
#include "support/text.h"

namespace pirc::cli {
namespace {

using Action = std::function<int()>;
using Strings = std::vector<std::string>;

// A subcommand whose flags are listed under headings.
class Command {
 public:
  Command(CLI::App& app, const std::string& name, const std::string& summary,
          const std::string& examples)
      : app_(app.add_subcommand(name, summary)) {
    app_->footer("Examples:\n" + examples);
  }

  void heading(std::string text) { heading_ = std::move(text); }

  template <typename Text>
  CLI::Option* text(const std::string& names, const std::string& placeholder, Text& target,
                    const std::string& help) {
    const auto store = [&target](const std::string& value) { target = value; };
    return parsed(names, placeholder, store, help);
  }

  CLI::Option* parsed(const std::string& names, const std::string& placeholder,
                      const std::function<void(const std::string&)>& store,
                      const std::string& help) {
    return listed(app_->add_option_function<std::string>(names, store, help), placeholder);
  }

  template <typename Number>
  CLI::Option* number(const std::string& names, const std::string& placeholder, Number& target,
                      const std::string& help) {
    return listed(app_->add_option(names, target, help), placeholder);
  }

  CLI::Option* repeated(const std::string& names, const std::string& placeholder, Strings& target,
                        const std::string& help) {
    return listed(app_->add_option(names, target, help)->allow_extra_args(false), placeholder);
  }

  CLI::Option* commaList(const std::string& names, const std::string& placeholder,
                         const std::function<void(const std::string&)>& storeItem,
                         const std::string& help) {
    const auto store = [storeItem, names](const Strings& lists) {
      for (const std::string& list : lists) {
        const Strings items = splitList(list);
        if (items.empty() || contains(items, "")) {
          throw CLI::ValidationError(names, fmt::format("'{}' has an empty item", list));
        }
        std::ranges::for_each(items, storeItem);
      }
    };
    return listed(app_->add_option_function<Strings>(names, store, help)->allow_extra_args(false),
                  placeholder);
  }

  CLI::Option* commaList(const std::string& names, const std::string& placeholder, Strings& target,
                         const std::string& help) {
    const auto store = [&target](const std::string& item) { target.push_back(item); };
    return commaList(names, placeholder, store, help);
  }

  // One of a few words, each of which stands for a value.
  template <typename Value>
  CLI::Option* choice(const std::string& names, Value& target,
                      const std::vector<std::pair<std::string, Value>>& choices,
                      const std::string& help) {
    const Strings words = mapTo(choices, [](const auto& entry) { return entry.first; });
    const auto store = [&target, choices, words](const std::string& word) {
      target = choices[std::ranges::find(words, word) - words.begin()].second;
    };
    return parsed(names, join(words, "|"), store, help)->check(CLI::IsMember(words));
  }

  CLI::Option* flag(const std::string& names, bool& target, const std::string& help) {
    return app_->add_flag(names, target, help)->group(heading_);
  }

  CLI::App& app() const { return *app_; }
  void does(Action& chosen, Action action) const {
    app_->callback([&chosen, action = std::move(action)] { chosen = action; });
  }

 private:
  CLI::Option* listed(CLI::Option* option, const std::string& placeholder) const {
    return option->option_text(placeholder)->group(heading_);
  }

  CLI::App* app_;
  std::string heading_ = "Options";
};

constexpr const char* kModelHelp = "A program file, its folder, or its path without the extension";
constexpr const char* kRunnableHelp = "A program file, folder or prefix, or a .so from 'compile'";

void addOpLibraryFlag(Command& command, ModelOptions& options) {
  command.repeated("--op-library", "FILE.pir", options.opLibraries,
                   "Definitions of custom ops; repeatable");
}

void addModelFlags(Command& command, ModelOptions& options) {
  command.heading("The model");
  command.repeated("--shape", "NAME=[SIZES]", options.shapes,
                   "Name or fix an input's sizes, as in 'x=[N,3,H,W]'; repeatable");
  command.repeated("--assume", "CONDITION", options.assumptions,
                   "A further rule on the sizes, as in 'H % 32 == 0'; repeatable");
  command.commaList("--outputs", "A,B", options.outputs,
                    "Use these values as the outputs; 'pirc shapes' lists the names");
  addOpLibraryFlag(command, options);
}

void addStateFlag(Command& command, ModelOptions& options) {
  command.repeated("--state", "OUTPUT=INPUT", options.state,
                   "Keep the output in the context, as the next run's input;\n"
                   "'present.*=past.*' names many pairs; repeatable");
}

void addRingsFlag(Command& command, ModelOptions& options) {
  command.text("--rings", "FILE.csv", options.rings,
               "The ranks of each ring (default: rank_mapping.csv beside the model)");
}

void addTargetFlags(Command& command, TargetFlags& flags, DefaultMachine machine) {
  const bool isNative = machine == DefaultMachine::This;
  command.heading("The target");
  command.choice("--target", flags.device, {{"cpu", Device::Cpu}, {"cuda", Device::Cuda}},
                 "The device (default: cpu)");
  command.commaList("--cpu", "CPU,...", flags.cpus,
                    fmt::format("native, x86-64, x86-64-v3, x86-64-v4 or one of LLVM's names;\n"
                                "of several, the best is chosen at run time\n(default: {})",
                                isNative ? "native" : "the three x86-64 levels"));
  command.text(
      "--triple", "TRIPLE", flags.triple,
      join(platforms(), " or ", std::mem_fn(&Platform::name)) + " (default: this machine's)");
  command.commaList("--arch", "SM,...", flags.gpuArchitectures,
                    fmt::format("For cuda: sm_80, sm_90 and so on, compute_80 for PTX alone,\n"
                                "or native (default: {})",
                                isNative ? "native" : "sm_75,sm_80,sm_90"));
  const auto precisions = mapTo(
      std::vector{Precision::Fp32, Precision::Tf32, Precision::Fp16, Precision::Bf16},
      [](Precision precision) { return std::pair(std::string(nameOf(precision)), precision); });
  command.choice("--precision", flags.precision, precisions,
                 "Multiply in this type; fp16 and bf16 also store weights and\n"
                 "activations in it. A CPU takes fp32 or bf16 (default: fp32)");
}

void addWeightsFlag(Command& command, WeightsPlace& place, const std::string& help) {
  command.choice("--weights", place,
                 {{"embedded", WeightsPlace::Embedded}, {"external", WeightsPlace::External}},
                 help);
}

void addCompilerFlags(Command& command, CompileOptions& options, TargetFlags& target,
                      DefaultMachine machine) {
  addModelFlags(command, options.model);
  addStateFlag(command, options.model);
  addRingsFlag(command, options.model);
  command.text("--params", "PATH", options.lowering.params,
               "The weights, if they are not beside the program");
  command.repeated("--link", "FILE.{o,a,so}", options.linked,
                   "Holds the C functions of custom ops; repeatable");
  command.repeated("--append-argmax", "OUTPUT", options.lowering.argmaxOutputs,
                   "Replace it by the index and value of the greatest element\n"
                   "along its last axis; repeatable");

  addTargetFlags(command, target, machine);
  command.flag("--cuda-libs", target.usesCudaLibraries,
               "For cuda: call cuBLASLt and cuDNN, which the program then needs");
  command.text("--nvrtc", "PATH", options.nvrtc, "For cuda: the libnvrtc.so to compile with");

  command.heading("Debugging");
  Optimizations& optimizations = options.lowering.optimizations;
  command.app()
      .add_option_function<int>(
          "-O",
          [&optimizations](int level) {
            if (level == 0) optimizations.disableAll();
          },
          "-O0 turns off fusion and rewrites; -O1 to -O3 are the default")
      ->check(CLI::Range(0, 3))
      ->option_text("LEVEL")
      ->group("Debugging");
  command.repeated("--nvrtc-flag", "FLAG", options.nvrtcFlags,
                   "For cuda: one more for NVRTC, as in --nvrtc-flag=-lineinfo; repeatable");
  command.commaList("--disable-pass", "NAME",
                    std::bind_front(&Optimizations::disable, &optimizations),
                    "Skip a pass, one of:\n" + join(optionalPassNames(), "\n"));
  command.text("--dump-ir", "DIR", options.lowering.dumpDirectory,
               "Write the IR after each pass into DIR");
  // Hidden: it lets tests run the loops of a CPU that the machine lacks.
  command.heading("");
  command.text("--schedule-for", "CPU", target.scheduleFor, "");
}

struct CompileRequest {
  CompileOptions options;
  TargetFlags target;
  bool quiet = false;
};

void addCompile(CLI::App& app, CompileRequest& request, Action& chosen) {
  Command command(app, "compile", "Compile a model to an object file or library, and a C header",
                  "  pirc compile det/ -o det.o\n"
                  "  pirc compile det/ -o libdet.so --name det --assume 'H % 32 == 0'");
  CompileOptions& options = request.options;
  command.text("MODEL", " ", options.model.model, kModelHelp)->required();
  command
      .text("-o,--output", "OUT.{o,a,so}", options.output,
            "The file to write, with OUT.h beside it; .a and .so include the runtime")
      ->required();
  command.text("--name", "NAME", options.name, "The header declares NAME_model (default: OUT)");
  addWeightsFlag(command, options.weights,
                 "Keep the weights in OUT (the default), or write OUT.weights");
  command.text("--depfile", "FILE", options.depfile,
               "List the files that were read, for Make or Ninja");
  command.flag("-q,--quiet", request.quiet, "Print no progress and no report");
  addCompilerFlags(command, options, request.target, DefaultMachine::Any);
  command.does(chosen, [&] {
    const Target target = resolveTarget(request.target, request.options, DefaultMachine::Any);
    return compileCommand(request.options, target, request.quiet);
  });
}

void addExecutionFlags(Command& command, ExecutionOptions& options) {
  command.text("MODEL", " ", options.compile.model.model, kRunnableHelp)->required();
  command.number("--threads", "N", options.threads, "How many threads (default: one for each CPU)")
      ->check(CLI::Range(0, PIRC_MAX_THREADS));
  const auto storeSeed = [&options](const std::string& text) {
    options.seed = toNumber<uint64_t>(text);
    if (!options.seed) throw CLI::ValidationError("--seed", "expected a number from 0 to 2^64 - 1");
  };
  command.parsed("--seed", "N", storeSeed, "The seed of the random ops (default: the system's)");
  command
      .number("--devices", "GPU,...", options.devices,
              "The GPUs of this machine's ranks; without a launcher, one rank runs on each")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::Range(0, 4095));
  command
      .number("--timeout", "SECONDS", options.timeout,
              "The longest wait for another rank or stage; 0 for none (default: 60)")
      ->check(CLI::Range(0.0, 1e9));
  command.commaList("--next", "HOST:PORT,...", options.nextEndpoints,
                    "Where send_and_recv sends forward, in place of the model's");
  command.commaList("--previous", "HOST:PORT,...", options.previousEndpoints,
                    "Where it sends backward");
  command.text("--key-file", "FILE", options.keyFile,
               "The pipeline's key, 64 hex digits; needed beyond loopback");
}

void addRun(CLI::App& app, RunOptions& options, Action& chosen) {
  Command command(app, "run", "Run a model on .npy files",
                  "  pirc run det/ --input x=page.npy --output-dir out\n"
                  "  mpirun -n 2 pirc run ranks/ --input 'x=x{rank}.npy' --output-dir out");
  command.repeated("--input", "NAME=FILE.npy", options.execution.inputs,
                   "An input tensor; repeatable");
  addExecutionFlags(command, options.execution);
  command
      .text("--output-dir", "DIR", options.outputDirectory,
            "Receives 0.npy, 1.npy, ... in output order")
      ->required();
  command.text("--dump-values", "DIR", options.valuesDirectory,
               "Also write each intermediate tensor into DIR, listed in values.tsv");
  addCompilerFlags(command, options.execution.compile, options.execution.target,
                   DefaultMachine::This);
  command.does(chosen, [&] { return runCommand(options); });
}

void addBench(CLI::App& app, BenchOptions& options, Action& chosen) {
  Command command(app, "bench", "Time a model",
                  "  pirc bench det/ --shape 'x=[1,3,640,640]' --threads 1 --profile\n"
                  "  pirc bench libdet.so --input x=page.npy --json");
  command.repeated("--input", "NAME=FILE.npy", options.execution.inputs,
                   "An input tensor, or NAME=[SIZES] for a random one; repeatable");
  addExecutionFlags(command, options.execution);
  command.number("--seconds", "S", options.seconds, "How long to time it (default: 1)")
      ->check(CLI::Range(0.0, 86400.0));
  command.flag("--profile", options.profile, "Time each kernel too");
  command.text("--trace", "FILE.json", options.trace, "Write one call's kernels as a Chrome trace");
  command.flag("--json", options.json, "Print JSON");
  addCompilerFlags(command, options.execution.compile, options.execution.target,
                   DefaultMachine::This);
  command.does(chosen, [&] { return benchCommand(options); });
}

void addServe(CLI::App& app, ServeOptions& options, Action& chosen) {
  Command command(app, "serve", "Run a model on each message that another stage sends it",
                  "  pirc serve second/ --message digits --listen 7000 --output-dir out");
  command.text("--message", "NAME", options.message, "The message_name that it takes")->required();
  command.text("--listen", "HOST:PORT", options.listen,
               "PORT alone is on loopback; 0 is any (default: 127.0.0.1:6164)");
  command.text("--output-dir", "DIR", options.outputDirectory,
               "Receives a numbered folder of outputs for each message");
  command.choice("--confirm", options.confirmsWhenFinished,
                 {{"finished", true}, {"received", false}},
                 "Confirm a message once it is stored (the default), or before it runs");
  const CLI::Range positive(int64_t{1}, std::numeric_limits<int64_t>::max());
  command
      .number("--max-message-bytes", "N", options.maxMessageBytes,
              "The largest message that it takes (default: 67108864)")
      ->check(positive);
  command
      .number("--max-queue-length", "N", options.maxQueueLength,
              "How many messages of one sender may wait (default: 4)")
      ->check(positive);
  command.number("--count", "N", options.count, "End after N messages have run")->check(positive);
  addExecutionFlags(command, options.execution);
  addCompilerFlags(command, options.execution.compile, options.execution.target,
                   DefaultMachine::This);
  command.does(chosen, [&] { return serveCommand(options); });
}

void addShapes(CLI::App& app, ShapesOptions& options, Action& chosen) {
  Command command(app, "shapes",
                  "Show every value's shape, and the rules on the inputs; needs no weights",
                  "  pirc shapes det/ > det.shapes\n"
                  "  pirc shapes det/ --check det.shapes --interface-only\n"
                  "  pirc shapes det/ --format html > det.html\n"
                  "  pirc shapes det/ --explain concat_0.tmp_0\n"
                  "  pirc shapes ranks/");
  command.text("MODEL", " ", options.model.model, kModelHelp)->required();
  CLI::Option* format = command.choice("--format", options.format,
                                       {{"text", ShapesFormat::Text},
                                        {"json", ShapesFormat::Json},
                                        {"dot", ShapesFormat::Dot},
                                        {"html", ShapesFormat::Html}},
                                       "The form (default: text)");
  CLI::Option* check =
      command.text("--check", "FILE", options.check,
                   "Compare with a stored text or JSON dump; exit 1 if it differs");
  command.flag("--interface-only", options.interfaceOnly,
               "Show or compare only the inputs, outputs and rules");
  command.text("--explain", "VALUE", options.explain, "Trace a value's sizes back to the inputs")
      ->excludes(format, check, "--interface-only");
  addModelFlags(command, options.model);
  addStateFlag(command, options.model);
  addRingsFlag(command, options.model);
  command.does(chosen, [&] { return shapesCommand(options); });
}

void addTranslate(CLI::App& app, ModelOptions& options, Action& chosen) {
  Command command(app, "translate", "Print a model, op for op, as IR text",
                  "  pirc translate det/ > det.pir");
  command.text("MODEL", " ", options.model, kModelHelp)->required();
  addModelFlags(command, options);
  addStateFlag(command, options);
  command.does(chosen, [&] { return translateCommand(options); });
}

struct GradRequest {
  GradientOptions options;
  std::optional<Path> output;
};

void addGrad(CLI::App& app, GradRequest& request, Action& chosen) {
  Command command(app, "grad", "Write a program that computes a model's gradients, as IR text",
                  "  pirc grad det/ --of sigmoid_0.tmp_0 --wrt x -o saliency.pir\n"
                  "  pirc grad model/ --of loss --as-inputs > step.pir");
  GradientOptions& options = request.options;
  command.text("MODEL", " ", options.model.model, kModelHelp)->required();
  command.commaList("--of", "A,B", options.of, "The values whose sum is differentiated")
      ->required();
  command.commaList("--wrt", "A,B", options.wrt,
                    "Inputs, weights or other values (default: all trained weights)");
  command.text("-o,--output", "OUT.pir", request.output, "The file to write, in place of printing");
  command.flag("--as-inputs", options.asInputs, "Make inputs of the weights among --wrt");
  command.flag("--seed-inputs", options.seedInputs,
               "Take the gradient of each of --of as an input, NAME@GRAD, not as ones");
  addWeightsFlag(command, options.weights,
                 "Write the weights into the text (the default), or leave them in their file");
  addModelFlags(command, options.model);
  command.app().remove_option(command.app().get_option("--outputs"));
  addRingsFlag(command, options.model);
  command.text("--params", "PATH", options.params,
               "The weights, if they are not beside the program");
  command.does(chosen, [&] { return gradCommand(request.options, request.output); });
}

struct QuantizeRequest {
  QuantizeOptions options;
  std::optional<int> weightBits;
  bool json = false;
  bool quiet = false;
};

void addQuantize(CLI::App& app, QuantizeRequest& request, Action& chosen) {
  Command command(app, "quantize", "Write a model in int8, or with narrow weights, as IR text",
                  "  pirc quantize det/ --samples pages/ -o det.pir\n"
                  "  pirc quantize det/ --samples pages/ --max-error 0.02 -o det.pir\n"
                  "  pirc quantize decoder/ --weights-only int4 -o decoder.pir");
  QuantizeOptions& options = request.options;
  command.text("MODEL", " ", options.model.model, kModelHelp)->required();
  CLI::Option* samples = command.text("--samples", "DIR", options.samples,
                                      "Has a .npz for each sample, keyed by input name");
  CLI::Option* weightsOnly =
      command
          .choice("--weights-only", request.weightBits, {{"int8", 8}, {"int4", 4}},
                  "Store the matrices in so many bits, which needs no samples")
          ->excludes(samples);
  command.text("-o,--output", "OUT.pir", options.output, "The file to write")->required();
  command
      .number("--max-error", "E", options.maxError,
              fmt::format("Layers stay in float until the outputs' relative error\n"
                          "is within E (default: {})",
                          kDefaultMaxError))
      ->excludes(weightsOnly);
  command
      .number("--threads", "N", options.threads,
              "How many threads run the model (default: one for each CPU)")
      ->check(CLI::Range(0, PIRC_MAX_THREADS));
  CLI::Option* json = command.flag("--json", request.json, "Print the report as JSON");
  command.flag("-q,--quiet", request.quiet, "Print no progress and no report")->excludes(json);
  addModelFlags(command, options.model);
  command.text("--params", "PATH", options.params,
               "The weights, if they are not beside the program");
  command.repeated("--link", "FILE.{o,a,so}", options.linked,
                   "Holds the C functions of custom ops; repeatable");
  command.does(chosen, [&request, samples] {
    const ReportFormat shown = request.json ? ReportFormat::Json : ReportFormat::Text;
    const ReportFormat format = request.quiet ? ReportFormat::None : shown;
    if (request.weightBits) {
      return quantizeWeightsCommand(request.options, *request.weightBits, format);
    }
    if (samples->count() == 0) {
      throw UsageError("--samples is required, unless --weights-only is given");
    }
    return quantizeCommand(request.options, format);
  });
}

struct OptRequest {
  OptOptions options;
  TargetFlags target;
};

void addOpt(CLI::App& app, OptRequest& request, Action& chosen) {
  Command command(app, "opt", "Run passes over IR text, and print the result",
                  "  pirc opt det.pir --passes decompose,simplify,dce");
  OptOptions& options = request.options;
  command.text("FILE.pir", " ", options.model.model, "IR text, or any other MODEL")->required();
  const auto addPass = [&options](const std::string& name) {
    options.passes.push_back(passNamed(name));
  };
  command.commaList("--passes", "A,B", addPass,
                    "Infer shapes, then run these in order:\n" + join(runnablePassNames(), "\n"));
  command.text("--dump-ir", "DIR", options.dumpDirectory, "Write the IR after each pass into DIR");
  addModelFlags(command, options.model);
  addStateFlag(command, options.model);
  addTargetFlags(command, request.target, DefaultMachine::Any);
  command.does(chosen, [&] {
    return optCommand(options, resolveTarget(request.target, {}, DefaultMachine::Any));
  });
}

void addOps(CLI::App& app, OpsOptions& options, Action& chosen) {
  Command command(app, "ops", "List the supported ops, or those that a model needs and pirc lacks",
                  "  pirc ops\n"
                  "  pirc ops det/ --json");
  CLI::Option* model = command.text("MODEL", " ", options.model.model, kModelHelp);
  command.flag("--json", options.json, "Print JSON");
  command
      .commaList("--outputs", "A,B", options.model.outputs, "Survey only what these values need")
      ->needs(model);
  addOpLibraryFlag(command, options.model);
  command.does(chosen, [&] { return opsCommand(options); });
}

int parseAndRun(int argc, char** argv) {
  CLI::App app("pirc compiles saved PaddlePaddle programs, ahead of time, to native code.", "pirc");
  app.set_version_flag("--version", "pirc " PIRC_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);
  app.footer(
      "'pirc COMMAND --help' lists a command's flags.\n"
      "Exit status: 0 success, 1 bad input or a failed check, 2 bad usage, 3 a fault in pirc.");

  Action chosen;
  CompileRequest compile;
  RunOptions run;
  BenchOptions bench;
  ServeOptions serve;
  ShapesOptions shapes;
  ModelOptions translate;
  GradRequest grad;
  QuantizeRequest quantize;
  OptRequest opt;
  OpsOptions ops;
  addCompile(app, compile, chosen);
  addRun(app, run, chosen);
  addBench(app, bench, chosen);
  addServe(app, serve, chosen);
  addShapes(app, shapes, chosen);
  addTranslate(app, translate, chosen);
  addGrad(app, grad, chosen);
  addQuantize(app, quantize, chosen);
  addOpt(app, opt, chosen);
  addOps(app, ops, chosen);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> commands = app.get_subcommands();
    throw UsageError(fmt::format("{}\nSee 'pirc {}--help'.", error.what(),
                                 commands.empty() ? "" : commands[0]->get_name() + " "));
  }
  if (!chosen) {
    std::fputs(app.help().c_str(), stderr);
    return BadUsage;
  }
  const int status = chosen();
  if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category(), "stdout");
  return status;
}

int failWith(ExitStatus status, const char* message) {
  tell("{}: {}", status == Fault ? "internal error" : "error", message);
  return status;
}

}  // namespace
}  // namespace pirc::cli

int main(int argc, char** argv) {
  using namespace pirc::cli;
  const pirc::SignalStack stack;
  handleFaults();
  try {
    return parseAndRun(argc, argv);
  } catch (const pirc::InputError& error) {
    return failWith(BadInput, error.what());
  } catch (const pirc::UsageError& error) {
    return failWith(BadUsage, error.what());
  } catch (const std::system_error& error) {
    return failWith(BadInput, error.what());
  } catch (const std::bad_alloc&) {
    return failWith(BadInput, "out of memory");
  } catch (const std::exception& error) {
    return failWith(Fault, error.what());
  }
}
