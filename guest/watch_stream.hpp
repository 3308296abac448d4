#pragma once

#include <sys/inotify.h>

#include <cstdint>
#include <deque>
#include <map>
#include <optional>

#include "core/files.hpp"
#include "guest/acting_as.hpp"
#include "guest/file_streams.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// Reports changes in a folder through inotify. Each `data` frame holds whole events.
class WatchStream final : public FileStream {
 public:
  using FileStream::FileStream;

  void watch(PollSet& poll) const override;

 private:
  void receive(const Frame& frame) override;
  void proceed(const PollSet& poll) override;
  void add_folder(const std::string& name, bool is_new);
  void drop_folder(const std::string& name);
  void note(const inotify_event& event);
  [[nodiscard]] bool can_send() const;

  FileAccount account_;
  std::string root_;
  bool is_recursive_ = false;
  UniqueFd inotify_;
  std::map<int, std::string> folders_;  // By inotify's watch descriptor, each folder's path relative to `root_`.
  std::deque<FileEvent> unsent_;
  std::optional<std::uint32_t> draft_move_;  // inotify's cookie for the latest renaming of an upload's draft.
};

}  // namespace sandfleet
