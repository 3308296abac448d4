#pragma once

#include <functional>
#include <map>
#include <memory>

#include "async/clock.hpp"
#include "backends/bases.hpp"

namespace sandfleet {

// The bases that build sandboxes from snapshots. Such a base has no interpreter waiting, as one would have been started
// from the template's files and not the snapshot's. So it is small, and serves all snapshots of a template, whoever
// owns them. The local backend owns this object.
class SnapshotBases {
 public:
  // A base is let go this long after its last start, and then ends with its last sandbox.
  static constexpr Duration kLinger = std::chrono::seconds(30);

  SnapshotBases(Clock& clock, BaseMaker& maker) : clock_(clock), maker_(maker) {}

  // Starts the template's base if it has none that is usable.
  [[nodiscard]] std::shared_ptr<BaseHandle> base_for(Template spec);
  // The memory of the bases that have not ended.
  [[nodiscard]] std::int64_t bytes() const { return bytes_; }
  void let_go_of_all() { bases_.clear(); }

 private:
  struct Entry {
    std::shared_ptr<BaseHandle> handle;
    std::unique_ptr<Alarm> linger;
  };

  Clock& clock_;
  BaseMaker& maker_;
  std::map<std::string, Entry> bases_;  // By the template, as the worker is given it.
  std::int64_t bytes_ = 0;
};

}  // namespace sandfleet
