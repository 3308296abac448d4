// What happened to one run, and when.
#pragma once

#include <string>
#include <string_view>

#include "cli/bench/programs.hpp"
#include "cli/bench/schedule.hpp"

namespace sandfleet::bench {

// Offsets from the load's start.
struct Timing {
  Nanos due{};
  Nanos released{};  // When the generator saw that the run was due, whether or not a connection was free.
  Nanos answered{};

  // The generator never waits for a reply before it releases a run. So all waiting that a slow daemon causes, also for
  // a free connection, comes after `released`. Lateness is only the generator's own timer waking late.
  [[nodiscard]] Nanos latency() const { return answered - released; }
  [[nodiscard]] Nanos lateness() const { return released - due; }
  // On a shared host the daemon's load can itself delay the generator's timer, so this upper bound on latency is
  // reported too.
  [[nodiscard]] Nanos since_due() const { return answered - due; }
};

// How a run ended.
struct Outcome {
  enum class Kind {
    ran,         // `name` is the run's status, or wrong_output.
    refused,     // `name` is the refusal's code.
    unanswered,  // `name` is what went wrong with the connection.
  };
  Kind kind = Kind::ran;
  std::string name;
  bool warm = false;

  [[nodiscard]] bool ok() const { return kind == Kind::ran && name == "ok"; }
};

struct Sample {
  std::size_t program = 0;  // An index into the load's programs.
  Timing timing;
  Outcome outcome;
};

// Classifies a reply. Throws if it shows that the load can never work, as with a wrong key or template.
[[nodiscard]] Outcome classify_reply(unsigned http_status, std::string_view body, const Program& program);

}  // namespace sandfleet::bench
