// The schedules have unrolled, vectorised and hoisted already, so none of LLVM's optimisers runs
// before its back end. That is quick, and leaves the tiles as they were planned.
#include "codegen/llvm/object.h"

#include <llvm-c/Target.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>

#include <mutex>

#include "support/error.h"
#include "support/text.h"

namespace pirc::lowering {
namespace {

// It would take half of the time, on addresses that are as simple as can be. LLVM has only a global
// option for this, which LLD resets whenever it links.
void disableStrengthReduction() {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  llvm::cl::Option* option = llvm::cl::getRegisteredOptions().lookup("disable-lsr");
  if (option->getNumOccurrences() == 0) option->addOccurrence(0, option->ArgStr, "true");
}

const llvm::Target& backEndFor(const std::string& triple) {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (target == nullptr) bug(error);
  return *target;
}

}  // namespace

ObjectBuilder::ObjectBuilder(const Platform& platform, const InstructionSet* instructionSet)
    : instructionSet_(instructionSet), module_("pirc", context_) {
  disableStrengthReduction();
  const std::string triple(platform.triple);
  machine_.reset(backEndFor(triple).createTargetMachine(
      triple, instructionSet != nullptr ? instructionSet->level.name : "", "", {},
      llvm::Reloc::PIC_));
  module_.setTargetTriple(triple);
  module_.setDataLayout(machine_->createDataLayout());
  module_.setPICLevel(llvm::PICLevel::BigPIC);
}

ObjectBuilder::~ObjectBuilder() = default;

llvm::Function* ObjectBuilder::declare(const std::string& name, llvm::FunctionType* type) {
  auto* function = llvm::cast<llvm::Function>(module_.getOrInsertFunction(name, type).getCallee());
  function->setVisibility(llvm::GlobalValue::HiddenVisibility);
  return function;
}

llvm::Function* ObjectBuilder::define(const std::string& name, llvm::FunctionType* type) {
  llvm::Function* function = declare(name, type);
  function->setDoesNotThrow();
  function->setUWTableKind(llvm::UWTableKind::Default);
  // A stack that is too small then faults at its guard page, and no frame reaches past that.
  function->addFnAttr("probe-stack", "inline-asm");
  if (instructionSet_ == nullptr) {
    function->addFnAttr(llvm::Attribute::OptimizeForSize);
  } else {
    const std::string bits = std::to_string(8 * instructionSet_->vectorUnit().bytes);
    function->addFnAttr("target-cpu", instructionSet_->level.name);
    if (const std::vector<Extension> extensions = instructionSet_->extensions();
        !extensions.empty()) {
      std::string features = join(extensions, ",", [](const Extension& extension) {
        return fmt::format("+{}", extension.name);
      });
      // Or LLVM would split a dot product of int16s in two, which halves a tile's rate.
      if (instructionSet_->features.has(Feature::Sse2)) features += ",+fast-dpwssd";
      function->addFnAttr("target-features", features);
    }
    function->addFnAttr("tune-cpu", instructionSet_->tunedFor);
    function->addFnAttr("prefer-vector-width", bits);
    function->addFnAttr("min-legal-vector-width", bits);
  }
  llvm::BasicBlock::Create(context_, "", function);
  return function;
}

llvm::FunctionType* ObjectBuilder::kernelType() {
  llvm::Type* index = llvm::Type::getInt64Ty(context_);
  llvm::Type* pointer = llvm::PointerType::getUnqual(context_);
  return llvm::FunctionType::get(llvm::Type::getInt32Ty(context_), {pointer, index, index, pointer},
                                 false);
}

std::string ObjectBuilder::compile(const std::optional<Path>& dump) {
  if (dump) {
    std::string text;
    llvm::raw_string_ostream(text) << module_;
    writeFile(*dump, text);
  }
  std::string complaints;
  llvm::raw_string_ostream complaintStream(complaints);
  if (llvm::verifyModule(module_, &complaintStream)) bug(complaints);

  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  if (machine_->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile)) {
    bug("LLVM cannot write objects for this target");
  }
  passes.run(module_);
  return std::string(bytes);
}

}  // namespace pirc::lowering
