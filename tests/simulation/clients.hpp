#pragma once

#include <deque>

#include "tests/simulation/life.hpp"

namespace sandfleet::test {

// The clients of long-lived sandboxes. They call the daemon's service as the API does, remember what it has
// acknowledged, and hold each later daemon to that. The Story owns them.
class Clients {
 public:
  explicit Clients(World& world) : world_(world) {}

  // Begins one call, which the dice choose.
  void call(Life& daemon);
  // Compares what a settled daemon shows with what was acknowledged, and with what the worker holds.
  void observe(Life& daemon);
  // For a daemon that has been calm for a while: the worker holds what the daemon lists, and nothing else.
  void check_holdings(Life& daemon);
  void delete_all(Life& daemon);
  // Compares each last `cost_usd` with the ledger, once the last daemon has stopped.
  void check_costs();

 private:
  enum class Verb : std::uint8_t { create, extend, pause, resume, command, remove };

  // What the reply to a call said, if no other call for that sandbox was under way.
  struct Reply {
    bool is_paused = false;  // An idle pause does not count, as the next call ends it.
    Instant expires;
    std::optional<WallTime> processes_lost;
    const KeptSandbox* holder = nullptr;
  };

  // One client, and the one sandbox that it asks for.
  struct Client {
    [[nodiscard]] bool is_in_cloud() const { return options.template_name == "rented"; }

    SandboxOptions options;
    std::string id;  // Empty until a create has been acknowledged.
    std::string label;
    int calls = 0;
    int last_life = 0;
    int calls_under_way = 0;  // In `last_life`.
    std::optional<Reply> reply;
    Instant lives_until;  // The earliest end that any of its calls allows, acknowledged or not.
    bool has_asked_to_delete = false;
    std::optional<Instant> deleted;  // When a delete was acknowledged.
    bool is_gone = false;
    int unfinished_resumes = 0;  // One that fails may have taken a lease, which is in the ledger alone.
    std::optional<double> last_cost_usd;
  };
  using Shared = std::shared_ptr<LongLivedSandbox>;

  Client& add_client();
  void begin(Life& daemon, Client& client, Verb verb);
  Task<> make_call(Life& daemon, Client& client, Verb verb, Shared sandbox);
  Task<> change(Life& daemon, Client& client, Verb verb, Shared sandbox);
  void note_reply(Client& client, const LongLivedSandbox& sandbox);
  void check_reply(const Client& client, const Reply& reply, const LongLivedSandbox& sandbox);
  void check_command(LongLivedSandbox& sandbox);
  void check(const Client& client, bool holds, const char* otherwise);

  World& world_;
  std::deque<Client> clients_;
};

}  // namespace sandfleet::test
