#pragma once

#include <deque>
#include <map>
#include <string>

#include "async/clock.hpp"
#include "core/sandbox.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// The worker's own count of when each sandbox began and ended, from which a daemon closes the ledger's intervals for
// ends that no daemon saw. The worker owns the journal. An end stays in it until a daemon says that the ledger has it.
//
// The file has lines of `began ID MICROSECONDS` and `ended ID MICROSECONDS`. Its modification time is the worker's
// heartbeat, at which the sandboxes of a killed worker count as ended. Writes are not synced, and a failed write is
// ignored: the ledger then goes by its own heartbeat.
class UsageJournal {
 public:
  struct End {
    SandboxId id = 0;
    WallTime at;
  };

  UsageJournal(Clock& clock, std::string path);

  void note_begin(SandboxId id);
  void note_end(SandboxId id);

  [[nodiscard]] const std::deque<End>& ends() const { return ends_; }
  void forget_ends_before(WallTime time);

 private:
  void recover();
  // Returns whether the whole line was written.
  bool append(const char* event, SandboxId id, WallTime at);
  void rewrite();
  void beat();

  Clock& clock_;
  std::string path_;
  UniqueFd file_;
  std::size_t appended_bytes_ = 0;  // Since the last rewrite.
  std::map<SandboxId, WallTime> running_;
  std::deque<End> ends_;
  std::unique_ptr<Alarm> heartbeat_;
};

}  // namespace sandfleet
