#pragma once

#include <future>
#include <string>

#include "daemon/daemon.hpp"

namespace sandfleet {

// A daemon on a thread of this process, which serves one command and stops when the command destroys it. It keeps no
// sandbox warm, and its data folder is temporary.
class PrivateDaemon {
 public:
  // A private daemon's cloud spending is in no lasting ledger and under no budget. So it uses no cloud, unless trying a
  // cloud is the command's purpose.
  enum class Clouds : bool { left_out, kept };

  explicit PrivateDaemon(Config config, Clouds clouds = Clouds::left_out);
  PrivateDaemon(const PrivateDaemon&) = delete;
  PrivateDaemon& operator=(const PrivateDaemon&) = delete;
  ~PrivateDaemon();

  [[nodiscard]] const DaemonAddress& address() const { return daemon_.address(); }
  [[nodiscard]] std::vector<std::string> lacks() const { return daemon_.lacks(); }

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
