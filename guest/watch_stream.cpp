#include "guest/watch_stream.hpp"

#include <array>

#include "guest/file_names.hpp"
#include "guest/file_records.hpp"
#include "guest/file_system.hpp"
#include "guest/upload_draft.hpp"

namespace sandfleet {
namespace {

constexpr auto kChanges =
    std::to_array<std::pair<std::uint32_t, FileChange>>({{IN_CREATE | IN_MOVED_TO, FileChange::create},
                                                         {IN_MODIFY, FileChange::write},
                                                         {IN_DELETE, FileChange::remove},
                                                         {IN_MOVED_FROM, FileChange::rename},
                                                         {IN_ATTRIB, FileChange::chmod}});
constexpr std::uint32_t kMask = IN_CREATE | IN_MOVE | IN_MODIFY | IN_DELETE | IN_ATTRIB | IN_ONLYDIR | IN_EXCL_UNLINK;
constexpr std::size_t kLongestEventBytes = 20'480;  // Each byte of a path may take four as text.

}  // namespace

void WatchStream::receive(const Frame& frame) {
  PayloadReader payload(frame.payload);
  root_ = name_as_bytes(payload.text());
  is_recursive_ = payload.number() != 0;
  account_ = read_file_account(payload);
  const ActingAs acting(account_);
  inotify_.reset(checked(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC), "inotify"));
  add_folder("", /*is_new=*/false);
  channel_.send(FrameType::started, id_);
}

// If the folder `is_new`, entries that appeared in it before its watch began are reported as created.
void WatchStream::add_folder(const std::string& name, bool is_new) {
  const std::string path = path_below(root_, name);
  try {
    folders_[checked(::inotify_add_watch(inotify_.get(), path.c_str(), kMask), path)] = name;
    if (!is_recursive_) return;
    for (const std::string& child : names_in(path)) {
      if (is_new) unsent_.push_back({FileChange::create, path_below(name, child)});
      if (is_real_folder(path_below(path, child))) add_folder(path_below(name, child), is_new);
    }
  } catch (const std::system_error& error) {
    if (name.empty() || error.code().value() == ENOSPC) throw;
  }
}

void WatchStream::drop_folder(const std::string& name) {
  std::erase_if(folders_, [&](const auto& folder) {
    const bool is_inside = folder.second == name || folder.second.starts_with(name + '/');
    if (is_inside) ::inotify_rm_watch(inotify_.get(), folder.first);
    return is_inside;
  });
}

bool WatchStream::can_send() const { return !unsent_.empty() && credit_ >= kLongestEventBytes; }

// While the reader lags, events wait in the kernel's queue, which is bounded.
void WatchStream::watch(PollSet& poll) const {
  if (unsent_.empty()) poll.watch(inotify_.get(), POLLIN);
  if (can_send()) poll.wake_within({});
}

void WatchStream::proceed(const PollSet& poll) {
  if (poll.is_ready(inotify_.get())) {
    const ActingAs acting(account_);
    alignas(inotify_event) std::array<char, 4096> events{};
    const ssize_t size = ::read(inotify_.get(), events.data(), events.size());
    for (ssize_t offset = 0; offset < size;) {
      const auto& event = *reinterpret_cast<const inotify_event*>(&events[offset]);
      if ((event.mask & IN_Q_OVERFLOW) != 0) return fail("changes came faster than they were read", EOVERFLOW);
      note(event);
      offset += static_cast<ssize_t>(sizeof event + event.len);
    }
  }
  for (; can_send(); unsent_.pop_front()) {
    PayloadWriter record;
    write_event(record, {unsent_.front().change, name_as_text(unsent_.front().name)});
    send_data(record.bytes());
  }
}

void WatchStream::note(const inotify_event& event) {
  if ((event.mask & IN_IGNORED) != 0) folders_.erase(event.wd);
  const auto folder = folders_.find(event.wd);
  if (folder == folders_.end() || event.len == 0) return;
  if (std::string_view(event.name).starts_with(kDraftPrefix)) {
    if ((event.mask & IN_MOVED_FROM) != 0) draft_move_ = event.cookie;
    return;
  }
  // An upload that replaces a file is not a new file. The upload's own write event follows.
  if ((event.mask & IN_MOVED_TO) != 0 && event.cookie == draft_move_) return;
  const std::string name = path_below(folder->second, event.name);
  for (const auto& [bits, change] : kChanges) {
    if ((event.mask & bits) == 0) continue;
    unsent_.push_back({change, name});
    if (change == FileChange::rename && (event.mask & IN_ISDIR) != 0) drop_folder(name);
    if (is_recursive_ && change == FileChange::create && (event.mask & IN_ISDIR) != 0)
      add_folder(name, /*is_new=*/true);
  }
}

}  // namespace sandfleet
