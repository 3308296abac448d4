#pragma once

#include "backends/channel/channel.hpp"
#include "core/egress_rules.hpp"
#include "core/sandbox.hpp"
#include "net/egress_proxy.hpp"

namespace sandfleet {

// A sandbox's only way to the network. The guest accepts connections on its loopback and relays them over the channel,
// and this class serves each one as a proxy that applies the template's rules. The sandbox owns it, and closes it in
// `destroy`.
class Egress {
 public:
  // Asks the guest to listen, which the guest does before it handles any later frame.
  Egress(Executor executor, std::shared_ptr<Channel> channel, const std::vector<std::string>& network);

  void on_denial(std::function<void(Denial)> denied) { denied_ = std::move(denied); }

  // Ends all connections. Must complete before the object is destroyed.
  [[nodiscard]] Task<> close();

 private:
  class Connection;

  Task<> accept(std::unique_ptr<Connection> next);
  Task<> serve(std::unique_ptr<Connection> connection);

  Executor executor_;
  std::shared_ptr<Channel> channel_;
  EgressRules rules_;
  std::shared_ptr<Lookups> lookups_ = std::make_shared<Lookups>();
  std::function<void(Denial)> denied_;
  std::stop_source stop_;
  int tasks_ = 1;
  Condition task_ended_;
};

}  // namespace sandfleet
