#pragma once

#include <chrono>
#include <filesystem>
#include <string>

#include "images/observer.hpp"
#include "images/settings.hpp"
#include "images/tree.hpp"

namespace sandfleet {

// Throws if `size` is more than one image may have. `what` is the message's subject, such as "the image".
void check_size(const TreeSize& size, const ImageSettings& settings, const std::string& what);

// Throws unless the folder's disk has the three reserves below which the worker refuses new workspaces: see
// docs/storage.md.
void check_host_room(const std::filesystem::path& folder);

// Watches a folder for the length of one step that fills it. It stops the step if the folder outgrows the limits or the
// host's disk runs low, and reports the step's progress.
class SizeGuard {
 public:
  SizeGuard(std::string step, std::filesystem::path folder, const ImageSettings& settings, BuildObserver& observer);

  // Throws if the step must stop. Cheap enough to call for each piece that is written.
  void check();

 private:
  using Clock = std::chrono::steady_clock;

  std::string step_;
  std::filesystem::path folder_;
  const ImageSettings& settings_;
  BuildObserver& observer_;
  TreeSize size_;
  Clock::time_point next_measure_{};
};

}  // namespace sandfleet
