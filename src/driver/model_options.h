// The user's model, and how the flags cut and constrain it. Every command starts here.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/file_roles.h"
#include "support/literal.h"

namespace pirc {

struct ModelOptions {
  // A program file, its folder, or its prefix.
  Path model;
  // Each like `x=[N,3,H,W]`.
  std::vector<std::string> shapes;
  // Each like `H % 32 == 0`.
  std::vector<std::string> assumptions;
  // Names of values. Empty for the program's own outputs.
  std::vector<std::string> outputs;
  // Each like `present=past`, or `present.*=past.*`.
  std::vector<std::string> state;
  // The table of rings, if it is not beside the program.
  std::optional<Path> rings;
  // Files that define custom ops.
  std::vector<std::string> opLibraries;
  // By name, the inputs that the model is compiled in order to run on. As in Paddle, their sizes
  // count above those that a saved program declares. `shapes` count above both.
  std::map<std::string, Ints> actualShapes;
  // What the command reads and writes. Copies of the options share it.
  std::shared_ptr<FileRoles> files = std::make_shared<FileRoles>();
};

}  // namespace pirc
