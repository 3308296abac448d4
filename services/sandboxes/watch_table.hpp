#pragma once

#include <map>

#include "services/sandboxes/polled_watch.hpp"

namespace sandfleet {

class LongLivedSandbox;

// The polled watches of one long-lived sandbox, which owns the table. Its calls throw Refused.
class WatchTable {
 public:
  explicit WatchTable(LongLivedSandbox& sandbox) : sandbox_(sandbox) {}

  // Gives the new watch's id.
  [[nodiscard]] Task<std::string> add(WatchRequest request);
  [[nodiscard]] PolledWatch& find(const std::string& id) const;
  void remove(const std::string& id);
  void clear() { by_id_.clear(); }

 private:
  LongLivedSandbox& sandbox_;
  std::map<std::string, std::unique_ptr<PolledWatch>> by_id_;
};

}  // namespace sandfleet
