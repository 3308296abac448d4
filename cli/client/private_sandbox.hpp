#pragma once

#include <string>

#include "cli/client/private_daemon.hpp"
#include "core/at_exit.hpp"
#include "images/build_sandbox.hpp"
#include "images/draft.hpp"

namespace sandfleet {

// One long-lived sandbox on a private daemon of its own, for building an image or trying one out. Both end with this
// object. The daemon's data folder is in the draft, and its worker uses the draft's store. A deferred interrupt ends a
// command that is running.
class PrivateSandbox : public BuildSandbox {
 public:
  // Of `host`, only the settings that say how this machine makes sandboxes are used.
  PrivateSandbox(const Config& host, const Template& spec, Draft& draft);
  ~PrivateSandbox() override;

  void upload(const std::string& path, std::string bytes) override;
  void download(const std::string& path, const Sink& sink) override;
  [[nodiscard]] std::string run(const std::vector<std::string>& words, const Sink& sink) override;

 private:
  std::string data_folder_;
  AtExit await_worker_;  // Runs after the daemon has stopped.
  PrivateDaemon daemon_;
  std::string path_;  // Of the sandbox's routes.
};

}  // namespace sandfleet
