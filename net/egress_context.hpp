#pragma once

#include <functional>
#include <memory>
#include <stop_token>

#include "async/condition.hpp"
#include "async/task.hpp"
#include "core/egress_rules.hpp"
#include "core/sandbox.hpp"

namespace sandfleet {

// One sandbox's name lookups. Only a few may be under way at once, as all sandboxes share the resolver threads.
struct Lookups {
  int under_way = 0;
  Condition ended;
};

// What all the lookups and connections of one sandbox share. It must outlive them.
struct EgressContext {
  EgressRules rules;
  std::function<void(Denial)> on_denial = [](const Denial&) {};
  std::stop_token stop{};  // Ends them all.
  std::shared_ptr<Lookups> lookups = std::make_shared<Lookups>();
};

}  // namespace sandfleet
