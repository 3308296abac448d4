#pragma once

#include <future>
#include <string>

#include "daemon/daemon.hpp"

namespace sandfleet {

// A daemon on a thread of this process, for one command. It keeps nothing warm and leaves nothing behind.
class PrivateDaemon {
 public:
  // What it spends in a cloud is in no ledger and under no budget, so it uses none unless that is its purpose.
  enum class Clouds : bool { left_out, kept };

  explicit PrivateDaemon(Config config, Clouds clouds = Clouds::left_out);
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
