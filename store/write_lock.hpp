#pragma once

#include <chrono>
#include <string>

#include "os/unique_fd.hpp"

namespace sandfleet {

// Lets one connection at a time write to a ledger or checkpoint it, among all our threads and processes.
//
// SQLite's own locks allow one connection to commit while another checkpoints, and up to version 3.51.2 that can
// corrupt a database in WAL mode. So every connection that writes holds this lock around each write and checkpoint:
//
//   WriteLock writing(ledger_path, timeout);
//   const std::scoped_lock lock(writing);
//
// The lock is on the ledger's folder, because closing a descriptor of the ledger itself would drop SQLite's locks.
class WriteLock {
 public:
  // How long a command waits for its turn. A busy daemon leaves only short gaps between its commits.
  static constexpr std::chrono::seconds kLongTimeout{30};

  WriteLock(const std::string& ledger_path, std::chrono::milliseconds timeout);

  // Throws std::runtime_error if another writer keeps the lock for longer than the timeout.
  void lock();
  void unlock();

 private:
  UniqueFd folder_;
  std::chrono::milliseconds timeout_;
};

}  // namespace sandfleet
