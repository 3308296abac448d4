#include "store/log_syncer.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <chrono>
#include <utility>

#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

// Commits within this time share one sync. The rest of the 100 ms is for the wait before a commit, and for the disk.
constexpr std::chrono::milliseconds kGatherCommitsFor{50};

}  // namespace

// Closing a descriptor drops all of the process's POSIX locks on that file. SQLite keeps none on the log, so a
// descriptor of our own does no harm.
LogSyncer::LogSyncer(const std::string& log_path) : log_(open_file(log_path, O_RDONLY)), thread_([this] { run(); }) {}

LogSyncer::~LogSyncer() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  has_work_.notify_one();
  thread_.join();
}

void LogSyncer::note_commit() {
  {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(has_unsynced_commit_, true)) return;
  }
  has_work_.notify_one();
}

void LogSyncer::sync_now(Done done) {
  {
    const std::scoped_lock lock(mutex_);
    has_unsynced_commit_ = true;
    waiting_.push_back(std::move(done));
  }
  has_work_.notify_one();
}

void LogSyncer::run() {
  std::unique_lock lock(mutex_);
  for (;;) {
    has_work_.wait(lock, [this] { return is_stopping_ || has_unsynced_commit_; });
    if (!has_unsynced_commit_) return;
    has_work_.wait_for(lock, kGatherCommitsFor, [this] { return is_stopping_ || !waiting_.empty(); });
    has_unsynced_commit_ = false;
    const std::vector<Done> served = std::exchange(waiting_, {});
    lock.unlock();
    const std::optional<std::string> failure = sync();
    for (const Done& done : served) done(failure);
    lock.lock();
  }
}

std::optional<std::string> LogSyncer::sync() {
  const int error = ::fdatasync(log_.get()) < 0 ? errno : 0;
  const bool was_failing = is_failing_.exchange(error != 0);
  if (error == 0) return std::nullopt;
  std::string failure = "cannot sync the ledger to the disk: " + describe_errno(error);
  if (!was_failing) spdlog::error("{}", failure);
  return failure;
}

}  // namespace sandfleet
