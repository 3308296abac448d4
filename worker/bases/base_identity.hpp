#pragma once

#include <optional>
#include <string>

#include "core/template.hpp"
#include "worker/bases/template_folders.hpp"
#include "worker/machine.hpp"

namespace sandfleet {

// Who a base and its sandboxes are on the host, and which of its folders they get. The base owns it. It is settled
// before the base starts, and a later daemon's settings do not change it.
struct BaseIdentity {
  HostUser user;
  std::optional<DaemonIds> daemon;  // As in Machine.
  TemplateFolders folders;
  UniqueFd user_namespace;
  bool has_own_uids = false;     // Whether each sandbox gets a spare uid. Otherwise all run as `user`.
  bool has_own_inotify = false;  // Whether the worker makes the sandboxes' inotify instances.
  std::string lack;              // Set if it is this template that keeps its sandboxes from having their own uids.
};

// Completes `identity`, of which `user` and `daemon` must be set. Blocks, and throws if the template cannot start.
void settle_identity(BaseIdentity& identity, Machine& machine, const Template& spec);

}  // namespace sandfleet
