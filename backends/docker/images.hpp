#pragma once

#include <map>

#include "async/condition.hpp"
#include "backends/docker/engine.hpp"

namespace sandfleet {

// Pulls what the engine lacks, in the background and each image on its own.
class Images {
 public:
  explicit Images(Engine& engine) : engine_(engine) {}

  // Gives the folders that the image declares as volumes. Throws if it cannot be had, or not yet.
  [[nodiscard]] Task<std::vector<std::string>> require(std::string image, std::stop_token stop);

  // Ends the pulls under way.
  [[nodiscard]] Task<> close();

 private:
  Task<> pull(std::string image);

  Engine& engine_;
  std::set<std::string> pulling_;
  std::map<std::string, std::string> failures_;  // Of each image's last pull.
  std::stop_source closing_;
  Condition changed_;
};

}  // namespace sandfleet
