#include "ir/parser.h"

#include <charconv>

#include "ir/text.h"
#include "ir/verifier.h"
#include "support/hex.h"
#include "support/limits.h"

namespace pirc {
namespace {

class ProgramParser : Parser {
 public:
  ProgramParser(std::string_view text, Program& program)
      : Parser(
            Lexer(text),
            [&program](std::string_view name) {
              return program.shapes.declare(name, SymbolOrigin::Input);
            },
            &program.registry()),
        program_(program) {}

  void parse(const std::string& fileName) {
    withErrorContext([&] { return fmt::format("{}:{}", fileName, lexer_.line()); },
                     [&] { parseAll(); });
  }

 private:
  void parseAll() {
    version();
    if (lexer_.acceptWord("source")) program_.sourceName = lexer_.string();
    while (lexer_.acceptWord("symbol")) symbol();
    while (lexer_.acceptWord("require")) rule();
    lexer_.expectWord("program");
    arguments([&](const Type& type, const std::string& name) {
      if (!type.isTensor()) fail("an input must be a tensor");
      return program_.addInput(Type::tensor(type.dtype, type.shape), name);
    });
    ops(program_.body());
    lexer_.expectEnd();
  }

  void symbol() {
    const std::string_view name = lexer_.word();
    if (!isSymbolName(name)) fail("'{}' cannot name a symbol", name);
    if (program_.shapes.find(name) != nullptr) fail("the symbol {} is declared twice", name);
    if (lexer_.acceptWord(nameOf(SymbolOrigin::Derived))) {
      lexer_.expect('(');
      const DimExpr size = dim(",");
      lexer_.expect(',');
      const double scale = attribute().asReal();
      const std::string_view dtype = lexer_.accept(',') ? lexer_.word() : "float32";
      program_.shapes.declareDerived(name, {size, {scale, dtype}});
      return lexer_.expect(')');
    }
    if (lexer_.acceptWord(nameOf(SymbolOrigin::Input))) {
      program_.shapes.declare(name, SymbolOrigin::Input);
      return;
    }
    for (const auto origin : {SymbolOrigin::Data, SymbolOrigin::Unknown}) {
      if (!lexer_.acceptWord(nameOf(origin))) continue;
      program_.shapes.declareOpaque(origin, lexer_.acceptWord("for") ? lexer_.string() : "", name);
      return;
    }
    lexer_.failExpecting("input, derived, data or unknown");
  }

  void rule() {
    lexer_.expect('(');
    const Condition condition = parseCondition(lexer_.expression(")"), resolve_);
    lexer_.expect(')');
    const std::string source = lexer_.acceptWord("for") ? lexer_.string() : "the program";
    if (!program_.shapes.require(condition, source)) fail("{} cannot hold", condition.str());
  }

  Program& program_;
};

}  // namespace

Parser::Nesting::Nesting(Parser& parser) : depth_(parser.depth_) {
  constexpr int kMaxDepth = 200;
  if (++depth_ > kMaxDepth) fail("nesting is past the limit of {}", kMaxDepth);
}

void Parser::version() {
  lexer_.expectWord("pir");
  const int64_t version = attribute().asInt();
  if (version < 1 || version > kTextVersion) {
    fail("this is version {} of the text form, and this pirc reads up to version {}", version,
         kTextVersion);
  }
}

DimExpr Parser::dim(std::string_view stops) {
  const std::string_view text = lexer_.expression(stops);
  return text == "?" ? openSize() : parseDimExpr(text, resolve_);
}

Dims Parser::dims() {
  return list('[', ']', [&] { return dim(",]"); });
}

Type Parser::type() {
  if (lexer_.acceptWord("none")) return {};
  if (lexer_.acceptWord("list")) return Type::list(list('<', '>', [&] { return type(); }));
  if (lexer_.acceptWord("opaque")) {
    lexer_.expect('<');
    Type opaque = Type::opaque(lexer_.string());
    lexer_.expect('>');
    return opaque;
  }
  const std::string_view name = lexer_.word();
  const auto named = constants.find(name);
  const auto dtype = named != constants.end() ? named->second.asDType() : dtypeNamed(name);
  if (!dtype) fail("'{}' is not a type", name);
  Type tensor = Type::tensor(*dtype, dims());
  if (lexer_.acceptWord("layout")) {
    tensor.layout = attribute().asInts();
    if (!std::ranges::is_permutation(tensor.layout, sequence(0, tensor.rank()))) {
      fail("the layout {} is not an order of the axes", listText(tensor.layout));
    }
  }
  if (lexer_.acceptWord("data")) tensor.data = dims();
  return tensor;
}

Attribute Parser::attribute() {
  if (lexer_.peek() == '"') return lexer_.string();
  if (lexer_.peek() == '[') return list('[', ']', [&] { return attribute(); });
  if (lexer_.accept('<')) {
    const DimExpr value = dim(">");
    lexer_.expect('>');
    return value;
  }
  const std::string_view word = lexer_.word();
  if (const auto named = constants.find(word); named != constants.end()) return named->second;
  if (word == "true" || word == "false") return word == "true";
  if (word == "dense") return literal();
  if (const auto dtype = dtypeNamed(word)) return *dtype;
  if (const auto integer = toNumber<int64_t>(word)) return *integer;
  if (const auto real = toNumber<double>(word)) return *real;
  fail("'{}' is not an attribute value", word);
}

Literal Parser::literal() {
  lexer_.expect('<');
  const Type declared = type();
  lexer_.expect('>');
  const std::optional<Ints> shape = constantsOf(declared.shape);
  if (!declared.isTensor() || !shape) fail("a dense tensor needs fixed sizes");
  const auto expectSize = [&](size_t found, size_t perElement) {
    if (found != elementCount(*shape) * perElement) {
      fail("the contents do not fit the type {}", declared.str());
    }
  };
  if (lexer_.peek() == '"') {
    const std::string_view digits = lexer_.plainString();
    expectSize(digits.size(), 2 * sizeOf(declared.dtype));
    std::optional<std::string> bytes = bytesOfHex(digits);
    if (!bytes) fail("expected hex digits");
    return {declared.dtype, *shape, std::move(*bytes)};
  }
  const Attribute elements = list('[', ']', [&] { return attribute(); });
  expectSize(elements.asList().size(), 1);
  return isFloat(declared.dtype) ? Literal::ofReals(declared.dtype, *shape, elements.asReals())
                                 : Literal::ofInts(declared.dtype, *shape, elements.asInts());
}

void Parser::define(const Lexer::ValueName& name, Value* value) {
  if (!values_.emplace(name.spelling, value).second) fail("{} is defined twice", name.spelling);
  scope_.push_back(name.spelling);
  value->name = name.name;
}

Value* Parser::valueSpelled(const std::string& spelling) const {
  const auto found = values_.find(spelling);
  if (found == values_.end()) fail("{} is not defined here", spelling);
  return found->second;
}

void Parser::arguments(const std::function<Value*(const Type&, const std::string&)>& add) {
  list('(', ')', [&] {
    const Lexer::ValueName name = lexer_.valueName();
    lexer_.expect(':');
    Value* argument = add(type(), name.name);
    define(name, argument);
    return argument;
  });
}

void Parser::ops(Block& block) {
  const Nesting nesting(*this);
  lexer_.expect('{');
  while (!lexer_.accept('}')) op(block);
}

void Parser::op(Block& block) {
  checkOpCount(++opCount_);
  OpSpec spec;
  spec.location.place = fmt::format("line {}", lexer_.line());
  std::vector<Lexer::ValueName> names;
  if (lexer_.peek() == '%') {
    do {
      names.push_back(lexer_.valueName());
    } while (lexer_.accept(','));
    lexer_.expect('=');
  }
  spec.location.opType = lexer_.wordOrString();
  spec.info = &registry_->intern(spec.location.opType);
  spec.operands = list('(', ')', [&] {
    return lexer_.acceptWord("none") ? nullptr : valueSpelled(lexer_.valueName().spelling);
  });
  if (lexer_.peek() == '{') attributes(spec.attributes);
  spec.resultTypes.resize(names.size());
  if (!names.empty() && lexer_.accept(':')) {
    for (size_t i = 0; i < names.size(); ++i) {
      if (i > 0) lexer_.expect(',');
      spec.resultTypes[i] = type();
    }
  }
  if (lexer_.acceptWord("loc")) {
    auto parts = list('(', ')', [&] { return lexer_.string(); });
    if (parts.size() < 2 || parts.size() > 3) fail("a location has two or three parts");
    parts.resize(3);
    spec.location = {parts[0], parts[1], parts[2]};
  }
  Operation& created = block.insert(std::move(spec));
  while (lexer_.acceptWord("region")) region(created.regions.emplace_back());
  for (size_t i = 0; i < names.size(); ++i) define(names[i], created.result(i));
}

void Parser::attributes(Attributes& result) {
  list('{', '}', [&] {
    const std::string name = lexer_.wordOrString();
    lexer_.expect('=');
    if (!result.emplace(name, attribute()).second) fail("the attribute '{}' is repeated", name);
    return true;
  });
}

void Parser::region(Region& blocks) {
  while (lexer_.acceptWord("block")) {
    Block& block = blocks.emplace_back();
    const size_t outerCount = scope_.size();
    arguments([&](const Type& type, const std::string&) { return block.addArgument(type); });
    ops(block);
    for (; scope_.size() > outerCount; scope_.pop_back()) values_.erase(scope_.back());
  }
}

bool looksLikeProgramText(std::string_view text) { return Lexer(text).acceptWord("pir"); }

Program parseProgram(std::string_view text, const std::string& fileName, OpRegistry& registry,
                     void (*migrate)(Program&)) {
  Program program(registry);
  program.sourceName = fileName;
  ProgramParser(text, program).parse(fileName);
  if (migrate != nullptr) migrate(program);
  verify(program);
  return program;
}

Attribute parseAttribute(std::string_view text) {
  const auto noSymbols = [](std::string_view name) -> DimExpr { fail("unknown symbol {}", name); };
  Parser parser(Lexer(text), noSymbols);
  Attribute result = parser.attribute();
  parser.lexer().expectEnd();
  return result;
}

}  // namespace pirc
