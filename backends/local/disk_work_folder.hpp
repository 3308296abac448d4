#pragma once

#include <functional>
#include <memory>

#include "async/condition.hpp"
#include "backends/local/local_host.hpp"
#include "core/sandbox.hpp"
#include "core/template.hpp"

namespace sandfleet {

// One sandbox's work folder on the host's disk. The file system does not enforce the folder's limits, so this class
// polls its size. The sandbox's driver owns the object, and must await `remove` before destroying it.
class DiskWorkFolder {
 public:
  DiskWorkFolder(LocalHost& host, SandboxId id, const Limits& limits);

  [[nodiscard]] Task<> create();

  // `on_far_over` is called when the folder exceeds twice its limit on bytes or on files.
  void begin_polling(std::function<void()> on_far_over);
  [[nodiscard]] std::shared_ptr<const bool> is_over_cap() const { return is_over_cap_; }

  [[nodiscard]] Task<> remove();

 private:
  Task<> poll();

  LocalHost& host_;
  std::string path_;
  Limits limits_;
  std::shared_ptr<bool> is_over_cap_ = std::make_shared<bool>(false);
  std::function<void()> on_far_over_;
  std::unique_ptr<Alarm> next_poll_;
  bool is_polling_ = false;
  Condition polled_;
};

}  // namespace sandfleet
