#pragma once

#include <memory>
#include <stop_token>

#include "async/byte_stream.hpp"

namespace sandfleet {

class LongLivedSandbox;

// The connections from clients to one sandbox's servers. The sandbox owns the table.
class PortTable {
 public:
  static constexpr int kMostConnections = 256;

  explicit PortTable(LongLivedSandbox& sandbox) : sandbox_(sandbox) {}

  // Call it after the sandbox's `begin_use`. The sandbox is in use for as long as the connection is kept. Throws
  // Refused.
  [[nodiscard]] Task<std::shared_ptr<ByteStream>> connect(int port, std::stop_token stop);

  // For a sandbox that pauses or loses its processes, so that no client waits for it in vain.
  void close_all() { std::exchange(closing_, {}).request_stop(); }

 private:
  class Entry;

  void check_is_sandboxs_own(int port) const;

  LongLivedSandbox& sandbox_;
  std::stop_source closing_;
  int count_ = 0;
};

}  // namespace sandfleet
