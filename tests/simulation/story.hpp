#pragma once

#include <list>

#include "tests/simulation/clients.hpp"
#include "tests/simulation/life.hpp"

namespace sandfleet::test {

// A seed's run of requests, faults and restarts, which ends in calm with a daemon that stops.
class Story {
 public:
  explicit Story(std::uint64_t seed);

  World& play();

 private:
  Life& daemon() { return lives_.back(); }
  void begin_life();
  void await_end();
  void act();
  void observe();
  void stop_daemon();
  void submit_run();
  void step_clock();

  World world_;
  Clients clients_{world_};
  std::list<Life> lives_;
};

}  // namespace sandfleet::test
