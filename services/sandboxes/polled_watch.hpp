#pragma once

#include <memory>
#include <optional>

#include "backends/files.hpp"
#include "core/outcome.hpp"

namespace sandfleet {

struct WatchRequest {
  std::string path;  // Absolute.
  bool is_recursive = false;
  bool wants_entries = false;
  std::string user;
};

// Gathers a watch's events for a client that asks now and then. The sandbox's WatchTable owns it, and dropping it ends
// the watch.
class PolledWatch {
 public:
  // Completes once the watch is in place. Throws Refused.
  [[nodiscard]] static Task<std::unique_ptr<PolledWatch>> begin(Files& files, WatchRequest request);

  explicit PolledWatch(WatchRequest request) : request_(std::move(request)) {}
  PolledWatch(const PolledWatch&) = delete;
  PolledWatch& operator=(const PolledWatch&) = delete;
  ~PolledWatch() { stop_.request_stop(); }

  [[nodiscard]] const WatchRequest& request() const { return request_; }
  // Throws Refused if the watch has failed, once the events before that have been taken.
  [[nodiscard]] std::vector<FileEvent> take_events();

 private:
  struct Gathered {
    std::vector<FileEvent> events;
    std::size_t bytes = 0;
    std::optional<Refusal> failure;
  };

  static Task<> gather(std::unique_ptr<Watch> watch, std::shared_ptr<Gathered> gathered);

  WatchRequest request_;
  std::stop_source stop_;
  std::shared_ptr<Gathered> gathered_ = std::make_shared<Gathered>();
};

}  // namespace sandfleet
