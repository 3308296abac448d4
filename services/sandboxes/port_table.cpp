#include "services/sandboxes/port_table.hpp"

#include <fmt/core.h>

#include "core/egress_rules.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"

namespace sandfleet {

// One connection, from before it is made.
class PortTable::Entry {
 public:
  explicit Entry(PortTable& table)
      : table_(table),
        use_(table.sandbox_.mark_in_use()),
        on_closing_(table.closing_.get_token(), [this] { close(); }) {
    ++table_.count_;
  }
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry() { --table_.count_; }

  void close() {
    closed.request_stop();
    if (stream) stream->close();
  }

  std::stop_source closed;
  std::unique_ptr<ByteStream> stream;

 private:
  PortTable& table_;
  LongLivedSandbox::InUse use_;
  std::stop_callback<std::function<void()>> on_closing_;
};

// A caller who is let in to a sandbox's servers must not get its way out, or the host's servers.
void PortTable::check_is_sandboxs_own(int port) const {
  if (port == layout::kProxyPort)
    throw Refused(RefusalCode::forbidden, fmt::format("port {} is kept for the sandbox's own proxy", port));
  const std::vector<int> hosts = EgressRules(sandbox_.spec().network).host_ports();
  if (std::ranges::count(hosts, port) + std::ranges::count(hosts, 0) == 0) return;
  throw Refused(RefusalCode::forbidden,
                fmt::format("the template's network makes port {} of localhost the host's: serve on another", port));
}

Task<std::shared_ptr<ByteStream>> PortTable::connect(int port, std::stop_token stop) {
  check_is_sandboxs_own(port);
  if (count_ >= kMostConnections) {
    throw Refused({RefusalCode::limit_reached,
                   fmt::format("a sandbox's servers have at most {} connections at once", kMostConnections), 1});
  }
  const auto entry = std::make_shared<Entry>(*this);
  const std::stop_callback on_stop(stop, [&entry] { entry->close(); });
  entry->stream = co_await sandbox_.connect(port, entry->closed.get_token());
  throw_if_cancelled(stop);
  if (entry->closed.stop_requested()) throw Refused(RefusalCode::sandbox_lost, "the sandbox has paused or ended");
  if (!entry->stream)
    throw Refused(RefusalCode::port_closed, fmt::format("nothing listens on port {} of the sandbox's localhost", port));
  co_return std::shared_ptr<ByteStream>(entry, entry->stream.get());
}

}  // namespace sandfleet
