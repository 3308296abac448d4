#pragma once

#include <future>
#include <string>

#include "cli/daemon.hpp"

namespace sandfleet {

// A daemon on a thread of this process, for one command. It keeps nothing warm and leaves nothing behind.
class PrivateDaemon {
 public:
  explicit PrivateDaemon(Config config);
  PrivateDaemon(const PrivateDaemon&) = delete;
  PrivateDaemon& operator=(const PrivateDaemon&) = delete;
  ~PrivateDaemon();

  [[nodiscard]] const DaemonAddress& address() const { return daemon_.address(); }

 private:
  class TemporaryFolder {
   public:
    TemporaryFolder();
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;
    ~TemporaryFolder();

    [[nodiscard]] const std::string& path() const { return path_; }

   private:
    std::string path_;
  };

  TemporaryFolder folder_;
  Daemon daemon_;
  std::future<void> running_;
};

}  // namespace sandfleet
