
#include "ir/lexer.h"
#include "shapes/forms.h"
#include "shapes/stored.h"
#include "support/text.h"
#include "symbolic/parse.h"

namespace pirc {
namespace {

template <typename Number>
Number numberIn(std::string_view text) {
  if (const std::optional<Number> number = toNumber<Number>(text)) return *number;
  fail("{} is not a number", inQuotes(text));
}

// One line of the text form, read from the left.
class Line {
 public:
  explicit Line(std::string_view text) : rest_(trim(text)) {}

  bool isOver() const { return rest_.empty() || rest_.starts_with("# ") || rest_ == "#"; }

  bool accept(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    take(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) failExpecting(fmt::format("'{}'", token));
  }

  void expectEnd() const {
    if (!isOver()) failExpecting("the end of the line");
  }

  std::string name() {
    if (rest_.starts_with('"')) {
      size_t end = 1;
      while (end < rest_.size() && rest_[end] != '"') end += rest_[end] == '\\' ? 2 : 1;
      return Lexer(take(end + 1)).string();
    }
    const size_t length = std::ranges::find_if_not(rest_, fitsBareName) - rest_.begin();
    if (length == 0) failExpecting("a name");
    return std::string(take(length));
  }

  std::string_view upToComment() { return take(rest_.find('#')); }

  // The items before the last `close` on the line, or the first if they hold no brackets.
  std::vector<std::string> items(char close) {
    const std::string_view code = rest_.substr(0, rest_.find('#'));
    const std::string_view inside = take(close == ')' ? code.rfind(close) : code.find(close));
    expect({&close, 1});
    return splitList(inside);
  }

  Type type() {
    const DType dtype = storedDType(name());
    const auto sizes = [&] {
      return mapTo(items(']'), [](const auto& item) { return parseDimExpr(item, storedSymbol); });
    };
    expect("shape[");
    Type result = Type::tensor(dtype, sizes());
    expect(",");
    expect("data[");
    if (!accept("NULL]")) result.data = sizes();
    return result;
  }

 private:
  std::string_view take(size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_ = trim(rest_.substr(taken.size()));
    return taken;
  }

  [[noreturn]] void failExpecting(std::string_view what) const {
    if (rest_.empty()) fail("expected {}, but the line ends", what);
    fail("expected {}, but found {}", what, inQuotes(rest_.substr(0, 30)));
  }

  std::string_view rest_;
};

void readInput(Line& line, ShapeDump& dump) {
  const std::string name = line.name();
  line.expect(":");
  dump.inputs.push_back({name, line.type()});
}

void readOutput(Line& line, ShapeDump& dump) {
  const std::string name = line.name();
  const std::string value = line.accept("=") ? line.name() : name;
  line.expect(":");
  dump.outputs.push_back({{name, line.type()}, value});
}

void readRule(Line& line, ShapeDump& dump) {
  dump.rules.push_back({parseCondition(line.upToComment(), storedSymbol)});
}

void readSymbol(Line& line, ShapeDump& dump) {
  ShapeDump::Symbol symbol = {line.name()};
  line.expect(":");
  symbol.origin = storedOrigin(line.name());
  if (symbol.origin == SymbolOrigin::Derived) {
    line.expect("(");
    const std::vector<std::string> parts = line.items(')');
    if (parts.size() != 2 && parts.size() != 3) fail("expected a size and a scale");
    const Scale scale(numberIn<double>(parts[1]), parts.size() == 3 ? parts[2] : "float32");
    symbol.derivation = {parseDimExpr(parts[0], storedSymbol), scale};
  }
  dump.symbols.push_back(symbol);
}

void readValue(Line& line, ShapeDump& dump) {
  ShapeDump::Result value;
  value.name = line.name();
  line.expect("=");
  value.location.opType = line.name();
  line.expect("(");
  while (!line.accept(")")) {
    if (!value.operands.empty()) line.expect(",");
    value.operands.push_back(line.name());
  }
  line.expect(":");
  value.type = line.type();
  dump.values.push_back(std::move(value));
}

struct Section {
  std::string_view heading;
  void (*readEntry)(Line&, ShapeDump&);
};

// Only the last may be left out.
constexpr Section kSections[] = {{"inputs:", readInput},
                                 {"outputs:", readOutput},
                                 {"rules:", readRule},
                                 {"symbols:", readSymbol},
                                 {"values:", readValue}};

class TextReader {
 public:
  ShapeDump read(std::string_view text) {
    for (int number = 1; !text.empty(); ++number) {
      const std::string_view line = text.substr(0, text.find('\n'));
      text.remove_prefix(std::min(line.size() + 1, text.size()));
      if (Line(line).isOver()) continue;
      if (!hasHeader_) {
        readHeader(Line(line));
      } else {
        withErrorContext([&] { return fmt::format("line {}", number); }, [&] { readLine(line); });
      }
    }
    if (opened_ + 1 < std::size(kSections)) {
      fail("it is truncated: there is no '{}'", kSections[opened_].heading);
    }
    dump_.interfaceOnly = opened_ < std::size(kSections);
    return std::move(dump_);
  }

 private:
  void readHeader(Line line) {
    if (!line.accept("pirc shapes ")) fail("this is not a text or JSON dump of 'pirc shapes'");
    checkDumpVersion(numberIn<int64_t>(line.name()));
    hasHeader_ = true;
  }

  void readLine(std::string_view text) {
    if (opened_ < std::size(kSections) && trim(text) == kSections[opened_].heading) {
      ++opened_;
      return;
    }
    if (opened_ == 0) fail("expected '{}'", kSections[0].heading);
    Line line(text);
    kSections[opened_ - 1].readEntry(line, dump_);
    line.expectEnd();
  }

  ShapeDump dump_;
  bool hasHeader_ = false;
  size_t opened_ = 0;
};

}  // namespace

ShapeDump parseTextDump(std::string_view text) { return TextReader().read(text); }

}  // namespace pirc
