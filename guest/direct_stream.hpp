#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "guest/connection_gate.hpp"
#include "guest/file_streams.hpp"

namespace sandfleet {

// One TCP connection that a program makes without the proxy. The stream takes an attempt from the gate, asks for the
// daemon's verdict, and then relays bytes. Each direction ends on its own. If the stream is destroyed before both have
// ended, as when the daemon goes, the program's connection is reset.
class DirectStream final : public FileStream {
 public:
  DirectStream(GuestChannel& channel, std::uint32_t id, ConnectionGate& gate) : FileStream(channel, id), gate_(gate) {}

  void watch(PollSet& poll) const override;

 private:
  void receive(const Frame& frame) override;
  void proceed(const PollSet& poll) override;
  void take_attempt();
  void follow(Verdict verdict);
  void deliver();
  void forward();
  [[nodiscard]] int program() const { return attempt_ ? attempt_->connection.get() : -1; }

  ConnectionGate& gate_;
  std::shared_ptr<ConnectionGate::Attempt> attempt_;
  std::optional<std::chrono::steady_clock::time_point>
      give_up_at_;  // Set from admission until the connection is there.
  std::string undelivered_;
  ReceiveWindow window_;
  bool has_program_ended_ = false;  // The program will send no more.
  bool has_server_ended_ = false;   // Nothing will follow `undelivered_`.
  bool is_end_delivered_ = false;
  bool is_reset_due_ = false;
};

}  // namespace sandfleet
