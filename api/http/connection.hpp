#pragma once

#include <string>

#include "api/http/connection_set.hpp"
#include "api/http/server.hpp"
#include "api/http/shares.hpp"
#include "api/http/socket.hpp"
#include "async/condition.hpp"
#include "core/bytes.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// The memory that all requests together may hold for their replies: gathered output, the replies themselves, and the
// buffers of listings and downloads.
inline constexpr std::int64_t kReplyMemoryBytes = 256 * kMiB;

// What a server shares with its connections. The server owns it, and keeps it until the last connection has ended.
struct ServerContext {
  Clock& clock;
  HttpLimits limits;
  HttpHandler* handler = nullptr;
  ConnectionSet connections;
  Shares requests{limits.connections};
  Shares body_memory{limits.all_bodies_bytes};
  Shares reply_memory{kReplyMemoryBytes};
  // Once `takes_requests` is false, gets the socket of each connection that is between requests.
  std::function<void(UniqueFd)> take_idle_socket = [](UniqueFd /*closed*/) {};
  bool takes_requests = true;
  bool keeps_alive = true;  // False once the server is draining.
  Condition task_ended;     // Notified when a connection ends, and when the server stops accepting.
};

// Serves requests on `socket` in the background, until the client or the server closes it.
void serve_connection(ServerContext& server, ClientSocket socket, std::string address);

}  // namespace sandfleet
