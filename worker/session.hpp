#pragma once

#include <sys/socket.h>

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "worker/holdings.hpp"
#include "worker/protocol/message_socket.hpp"

namespace sandfleet {

struct SessionRules {
  ucred daemon{};                    // Who has connected.
  std::vector<gid_t> daemon_groups;  // Its supplementary groups.
  std::optional<uid_t> sandbox_uid;  // As in WorkerOptions.
  std::function<void()> stop;        // Begins to stop the worker.
  std::function<void()> on_serving;  // Is called when the daemon has completed its start.
};

// Serves one daemon's requests (protocol/protocol.hpp). Completes once the daemon is gone, and with it every sandbox
// and base that no later daemon can adopt.
[[nodiscard]] Task<> serve_daemon(Holdings& holdings, std::shared_ptr<MessageSocket> socket, SessionRules rules);

}  // namespace sandfleet
