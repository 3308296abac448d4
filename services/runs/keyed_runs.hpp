#pragma once

#include <array>
#include <deque>
#include <memory>
#include <unordered_map>

#include "async/clock.hpp"
#include "async/thread_pool.hpp"
#include "core/run.hpp"
#include "store/run_keys.hpp"

namespace sandfleet {

struct FinishedRun {
  RunResult result;
  std::array<std::string, 2> output;  // Indexed by OutputStream.
};

// The runs that came with an `Idempotency-Key`. The ledger knows that each ran, and only memory has its output.
// The API's routes own it for the daemon's life.
class KeyedRuns {
 public:
  static constexpr const char* kRunning = "running";

  struct Earlier {
    KeyedRun run;
    std::shared_ptr<const FinishedRun> finished;  // Null unless the output is still in memory.
  };

  KeyedRuns(Clock& clock, const std::string& ledger_path) : clock_(clock), reader_(ledger_path) {}

  // The tenant is part of the hash, so keys of different tenants do not collide. This reads all of `body`, so call it
  // off the event loop for a large one.
  [[nodiscard]] static RunKey hash(std::string_view tenant, std::string_view key, std::string_view body);

  // Gives the run that has the key. If there is none, `run_id` now has it, and the caller must `finish` or `withdraw`.
  [[nodiscard]] Task<std::optional<Earlier>> claim(RunKey key, std::string run_id);

  void finish(const RunKey& key, std::shared_ptr<const FinishedRun> finished);
  void withdraw(const RunKey& key) { in_memory_.erase(key.hash); }

 private:
  struct Kept {
    std::string key_hash;
    Instant since;
    std::size_t bytes = 0;
  };

  void forget_oldest();

  Clock& clock_;
  RunKeyReader reader_;
  std::unordered_map<std::string, Earlier> in_memory_;
  std::deque<Kept> finished_;
  std::size_t bytes_ = 0;
  ThreadPool reading_{1};
};

}  // namespace sandfleet
