#pragma once

#include <map>

#include "services/sandboxes/polled_watch.hpp"

namespace sandfleet {

// The polled watches of one long-lived sandbox, which owns the table. Its calls throw Refused.
class WatchTable {
 public:
  // Gives the new watch's id.
  [[nodiscard]] Task<std::string> add(std::shared_ptr<Files> files, WatchRequest request);
  [[nodiscard]] PolledWatch& find(const std::string& id) const;
  void remove(const std::string& id);
  void clear() { by_id_.clear(); }

 private:
  std::map<std::string, std::unique_ptr<PolledWatch>> by_id_;
};

}  // namespace sandfleet
