#pragma once

#include <memory>
#include <optional>
#include <string>

#include "backends/channel/syscall_filters.hpp"
#include "core/template.hpp"
#include "worker/bases/template_folders.hpp"
#include "worker/machine.hpp"
#include "worker/roots/template_root.hpp"

namespace sandfleet {

// Who a base and its sandboxes are on the host, and which of its folders they get. The base owns it. It is settled
// before the base starts, and a later daemon's settings do not change it.
struct BaseIdentity {
  HostUser user;
  std::optional<DaemonIds> daemon;  // As in Machine.
  TemplateFolders folders;
  UniqueFd user_namespace;
  bool has_own_uids = false;       // Whether each sandbox gets a spare uid. Otherwise all run as `user`.
  bool has_listener = false;       // Whether the worker answers the sandboxes' passed calls.
  bool passes_cpu_counts = false;  // Whether sched_getaffinity is one of those.
  std::string lack;                // What this template's sandboxes lack, beyond what all on the host do.
  SystemCalls calls = SystemCalls::run;
  std::shared_ptr<const TemplateRoot> root;  // Set if the sandboxes have a writable root, until the base has ended.
  std::optional<OpenImage> image;            // Set if they have an image without one.
  UniqueFd image_mount;

  [[nodiscard]] bool has_root() const { return calls >= SystemCalls::root; }
  [[nodiscard]] std::string sandbox_filter() const {
    return local_sandbox_filter(calls, has_listener, passes_cpu_counts);
  }
};

// Completes `identity`, of which `user` and `daemon` must be set. Blocks, and throws if the template cannot start.
void settle_identity(BaseIdentity& identity, Machine& machine, const Template& spec);

}  // namespace sandfleet
