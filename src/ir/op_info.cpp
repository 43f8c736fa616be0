#include "ir/op_info.h"

#include "support/text.h"

namespace pirc {

OpInfo::OpInfo(std::string name, std::vector<Trait> traits, bool registered)
    : name_(std::move(name)), traits_(std::move(traits)), registered_(registered) {}

std::string_view OpInfo::dialect() const {
  return std::string_view(name_).substr(0, name_.find('.'));
}

std::string_view OpInfo::shortName() const {
  return std::string_view(name_).substr(name_.find('.') + 1);
}

bool OpInfo::has(Trait trait) const { return contains(traits_, trait); }

// NOLINTNEXTLINE(performance-unnecessary-value-param): try_emplace does move it.
OpInfo& Dialect::define(std::string_view op, std::vector<Trait> traits) {
  const std::string name = fmt::format("{}.{}", name_, op);
  const auto [entry, added] = registry_->infos_.try_emplace(name, name, std::move(traits), true);
  if (!added) bug(name + " is defined twice");
  return entry->second;
}

const OpInfo* OpRegistry::find(std::string_view name) const {
  const auto found = infos_.find(name);
  return found != infos_.end() && found->second.isRegistered() ? &found->second : nullptr;
}

OpInfo& OpRegistry::at(std::string_view name) {
  if (find(name) == nullptr) bug(fmt::format("{} is not registered", name));
  return infos_.find(name)->second;
}

const OpInfo& OpRegistry::intern(std::string_view name) {
  const std::string key(name);
  return infos_.try_emplace(key, key, std::vector<Trait>(), false).first->second;
}

std::vector<const OpInfo*> OpRegistry::ops() const {
  std::vector<const OpInfo*> registered;
  for (const auto& [name, info] : infos_) {
    if (info.isRegistered()) registered.push_back(&info);
  }
  return registered;
}

}  // namespace pirc
