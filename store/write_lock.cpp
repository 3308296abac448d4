#include "store/write_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <filesystem>
#include <stdexcept>
#include <thread>

#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {

WriteLock::WriteLock(const std::string& ledger_path, std::chrono::milliseconds timeout)
    : folder_(open_file(std::filesystem::weakly_canonical(std::filesystem::absolute(ledger_path)).parent_path(),
                        O_RDONLY | O_DIRECTORY)),
      timeout_(timeout) {}

// Polls, because a blocking flock cannot time out, and a stopped command would then hang the daemon's writer.
void WriteLock::lock() {
  const auto deadline = std::chrono::steady_clock::now() + timeout_;
  while (::flock(folder_.get(), LOCK_EX | LOCK_NB) < 0) {
    if (errno != EWOULDBLOCK) checked(-1, "locking the ledger's folder");
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("another writer has it locked");
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

void WriteLock::unlock() { ::flock(folder_.get(), LOCK_UN); }

}  // namespace sandfleet
