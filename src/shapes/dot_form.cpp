#include <unordered_map>

#include "shapes/forms.h"
#include "support/text.h"

namespace pirc {
namespace {

// Graphviz reads both backslash escapes and HTML entities in a label.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    result += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    if (c == '&') result += "amp;";
  }
  return result;
}

class Graph {
 public:
  // Returns the node's number.
  size_t addNode(const std::vector<std::string>& lines, std::string_view style) {
    text_ += fmt::format("  n{} [label=\"{}\"{}];\n", count_, join(lines, "\\n", escaped), style);
    return count_++;
  }

  void addEdge(size_t from, size_t to) { text_ += fmt::format("  n{} -> n{};\n", from, to); }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  size_t count_ = 0;
};

}  // namespace

std::string formatAsDot(const ShapeDump& dump) {
  constexpr std::string_view kPort = ", style=\"rounded,filled\", fillcolor=lightblue";
  Graph graph;
  std::unordered_map<std::string, size_t> nodes;
  const auto connect = [&](const std::string& operand, size_t user) {
    if (nodes.contains(operand)) graph.addEdge(nodes.at(operand), user);
  };
  for (const ShapeDump::Tensor& input : dump.inputs) {
    nodes[input.name] = graph.addNode({"input " + input.name, typeText(input.type)}, kPort);
  }
  for (const ShapeDump::Result& value : dump.values) {
    if (value.isWeight()) continue;
    const size_t node = graph.addNode({value.name + " = " + value.op(), typeText(value.type)}, "");
    for (const std::string& operand : value.operands) connect(operand, node);
    nodes[value.name] = node;
  }
  for (const ShapeDump::Output& output : dump.outputs) {
    const size_t node = graph.addNode({"output " + output.name, typeText(output.type)}, kPort);
    connect(output.value, node);
    for (size_t input = 0; dump.interfaceOnly && input < dump.inputs.size(); ++input) {
      graph.addEdge(input, node);
    }
  }
  const std::string rules =
      join(dump.rules, "", [](const Rule& rule) { return rule.condition.str() + "\\l"; });
  return fmt::format(
      "digraph shapes {{\n  label=\"{}\\l{}\";\n  labelloc=t;\n  labeljust=l;\n"
      "  node [shape=box];\n{}}}\n",
      escaped(dump.model), rules, graph.text());
}

}  // namespace pirc
