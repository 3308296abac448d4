#pragma once

#include <memory>
#include <string>

#include "store/rows.hpp"

namespace sandfleet {

struct LedgerSettings {
  std::string path;
  bool sync_every_commit = false;
  double host_usd_per_hour = 0;
  std::int64_t capacity_bytes = 0;
};

// The one connection that writes. Its calls block, and throw on failure.
class Ledger {
 public:
  // Migrates the file, closes what a killed daemon left open, and begins a session.
  Ledger(const LedgerSettings& settings, WallTime now);
  ~Ledger();

  [[nodiscard]] SandboxId first_free_sandbox_id() const;

  void write(const LedgerBatch& batch);

  // Apart from `write`, so that no reply waits for the checkpoint that its own commit made due.
  void checkpoint_if_due();

 private:
  struct Connection;
  std::unique_ptr<Connection> connection_;
};

}  // namespace sandfleet
