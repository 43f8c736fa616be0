// What is known of each kind of op, and the registry that holds it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <typeindex>
#include <vector>

#include "support/error.h"

namespace pirc {

enum class Trait {
  Pure,        // may be dropped if unused, and merged with an equal op
  Terminator,  // ends a block, and stands nowhere else
};

// Traits are fixed at registration. An interface is any struct, usually of functions; it can be
// attached at any time, by a module that this one knows nothing of.
class OpInfo {
 public:
  OpInfo(std::string name, std::vector<Trait> traits, bool registered);

  // `dialect.op`
  const std::string& name() const { return name_; }
  std::string_view dialect() const;
  std::string_view shortName() const;
  // False for an op that a file names and no dialect defines.
  bool isRegistered() const { return registered_; }
  bool has(Trait trait) const;

  template <typename Interface>
  OpInfo& attach(Interface implementation) {
    auto shared = std::make_shared<const Interface>(std::move(implementation));
    if (!interfaces_.emplace(typeid(Interface), std::move(shared)).second) {
      bug(fmt::format("{} already has the interface {}", name_, typeid(Interface).name()));
    }
    return *this;
  }

  template <typename Interface>
  const Interface* find() const {
    const auto found = interfaces_.find(typeid(Interface));
    return found == interfaces_.end() ? nullptr
                                      : static_cast<const Interface*>(found->second.get());
  }

 private:
  std::string name_;
  std::vector<Trait> traits_;
  bool registered_;
  std::map<std::type_index, std::shared_ptr<const void>> interfaces_;
};

class OpRegistry;

class Dialect {
 public:
  Dialect(OpRegistry& registry, std::string name) : registry_(&registry), name_(std::move(name)) {}
  OpInfo& define(std::string_view op, std::vector<Trait> traits = {Trait::Pure});

 private:
  OpRegistry* registry_;
  std::string name_;
};

// Must outlive the programs that use it.
class OpRegistry {
 public:
  Dialect dialect(std::string name) { return {*this, std::move(name)}; }

  // A registered op, or null.
  const OpInfo* find(std::string_view name) const;
  // An op that must be registered.
  OpInfo& at(std::string_view name);
  // Any op; one that no dialect defines is kept as unregistered.
  const OpInfo& intern(std::string_view name);
  // The registered ops, by name.
  std::vector<const OpInfo*> ops() const;

 private:
  friend class Dialect;
  std::map<std::string, OpInfo, std::less<>> infos_;
};

}  // namespace pirc
