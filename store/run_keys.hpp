#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/time.hpp"

namespace sandfleet {

inline constexpr Duration kRunKeyLife = std::chrono::hours(24);

struct KeyedRun {
  std::string request_hash;
  std::string run_id;
  std::string status;  // Empty if the run's end was never recorded.
};

// Finds a run by its `Idempotency-Key`, on a read-only connection that stays open for as long as the reader lives. Its
// calls block, and throw on failure.
class RunKeyReader {
 public:
  explicit RunKeyReader(const std::string& ledger_path);
  ~RunKeyReader();

  [[nodiscard]] std::optional<KeyedRun> find(const std::string& key_hash);

 private:
  struct Connection;
  std::unique_ptr<Connection> connection_;
};

}  // namespace sandfleet
