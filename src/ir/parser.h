// The pieces of the text form, for the readers of programs and of other files made of them.
#pragma once

#include <unordered_map>

#include "ir/lexer.h"
#include "ir/operation.h"
#include "support/text.h"
#include "symbolic/parse.h"

namespace pirc {

class Parser {
 public:
  // Only `ops` needs the registry.
  Parser(const Lexer& lexer, SymbolResolver resolve, OpRegistry* registry = nullptr)
      : lexer_(lexer), resolve_(std::move(resolve)), registry_(registry) {}

  Lexer& lexer() { return lexer_; }

  // `pir 1`
  void version();
  Dims dims();
  Type type();
  Attribute attribute();
  // In braces.
  void ops(Block& block);

  void define(const Lexer::ValueName& name, Value* value);
  Value* valueSpelled(const std::string& spelling) const;

  // Words that stand for an attribute, or for an element type.
  Attributes constants;

 protected:
  template <typename ParseItem>
  auto list(char open, char close, const ParseItem& parseItem) {
    const Nesting nesting(*this);
    std::vector<decltype(parseItem())> items;
    lexer_.expect(open);
    while (!lexer_.accept(close)) {
      if (!items.empty() && !lexer_.accept(',')) {
        lexer_.failExpecting(fmt::format("',' or '{}'", close));
      }
      items.push_back(parseItem());
    }
    return items;
  }

  DimExpr dim(std::string_view stops);
  void arguments(const std::function<Value*(const Type&, const std::string& name)>& add);

  Lexer lexer_;
  SymbolResolver resolve_;

 private:
  // Guards the recursion.
  class Nesting {
   public:
    explicit Nesting(Parser& parser);
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --depth_; }

   private:
    int& depth_;
  };

  Literal literal();
  void op(Block& block);
  void attributes(Attributes& result);
  void region(Region& blocks);

  OpRegistry* registry_;
  std::unordered_map<std::string, Value*> values_;
  // The keys of `values_`, in the order of their definitions.
  std::vector<std::string> scope_;
  int64_t opCount_ = 0;
  int depth_ = 0;
};

}  // namespace pirc
