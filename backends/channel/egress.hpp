#pragma once

#include "backends/channel/channel.hpp"
#include "net/egress_context.hpp"

namespace sandfleet {

// A sandbox's only way to the network. The guest passes on over the channel what its programs ask for: connections to
// the HTTP proxy and, if it has a direct network, lookups and plain TCP connections. This class serves them all under
// the template's rules. The sandbox owns it, and closes it in `destroy`.
class Egress {
 public:
  // Asks the guest to listen as the proxy, which the guest does before it handles any later frame.
  Egress(Executor executor, std::shared_ptr<Channel> channel, const std::vector<std::string>& network);

  // Only for a guest that has offered a direct network, since an older one would end at the frames.
  void serve_direct_network();

  void on_denial(std::function<void(Denial)> denied) { denied_ = std::move(denied); }
  [[nodiscard]] EgressContext& context() { return context_; }

  // Ends all connections. Must complete before the object is destroyed.
  [[nodiscard]] Task<> close();

 private:
  class Connection;

  // One kind of request. The daemon keeps a stream open for the next one, as long as fewer than `most` are being
  // served. Further ones wait in the guest, so a guest cannot make the daemon hold more.
  struct Service {
    FrameType opening;
    int most = 0;
    std::string payload{};
    int serving = 0;
  };

  void offer(Service& service);
  [[nodiscard]] std::unique_ptr<Connection> open(const Service& service);
  Task<> accept(Service& service, std::unique_ptr<Connection> next);
  Task<> serve(Service& service, std::unique_ptr<Connection> connection);
  Task<> serve_direct(FrameType kind, Connection& connection);

  Executor executor_;
  std::shared_ptr<Channel> channel_;
  std::stop_source stop_;
  std::function<void(Denial)> denied_;
  EgressContext context_;
  Service proxy_{.opening = FrameType::accept, .most = 128};
  Service direct_{.opening = FrameType::intercept, .most = 128};
  Service lookups_{.opening = FrameType::lookup, .most = 32};
  int tasks_ = 0;
  Condition task_ended_;
};

}  // namespace sandfleet
