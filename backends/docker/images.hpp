#pragma once

#include <map>

#include "async/condition.hpp"
#include "backends/docker/engine.hpp"

namespace sandfleet {

// Pulls the images that the engine lacks, concurrently and in the background. The Docker backend owns it, and closes it
// at shutdown.
class Images {
 public:
  explicit Images(Engine& engine) : engine_(engine) {}

  // Pulls the image if necessary, and returns the folders that it declares as volumes. Throws if the pull fails, or
  // outlasts `pull_patience`. In the second case the pull continues.
  [[nodiscard]] Task<std::vector<std::string>> require(std::string image, std::stop_token stop);

  // Ends the pulls under way.
  [[nodiscard]] Task<> close();

 private:
  Task<> pull(std::string image);

  Engine& engine_;
  std::set<std::string> pulling_;
  std::map<std::string, std::string> failures_;  // The error of each image's last pull.
  std::stop_source closing_;
  Condition changed_;
};

}  // namespace sandfleet
