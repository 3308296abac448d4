#pragma once

#include <future>
#include <optional>
#include <string>

#include "cli/client/temporary_folder.hpp"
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
  // Uses a data folder that the caller has prepared, and removes afterwards.
  PrivateDaemon(Config config, const std::string& data_folder);
  PrivateDaemon(const PrivateDaemon&) = delete;
  PrivateDaemon& operator=(const PrivateDaemon&) = delete;
  ~PrivateDaemon();

  [[nodiscard]] const DaemonAddress& address() const { return daemon_.address(); }
  [[nodiscard]] std::vector<std::string> lacks() const { return daemon_.lacks(); }

 private:
  std::optional<TemporaryFolder> folder_;
  Daemon daemon_;
  std::future<void> running_;
};

}  // namespace sandfleet
