#include "worker/usage_journal.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <sstream>

#include "core/bytes.hpp"
#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

constexpr Duration kBetweenBeats = std::chrono::milliseconds(250);
constexpr int kAppending = O_RDWR | O_CREAT | O_APPEND;

}  // namespace

UsageJournal::UsageJournal(Clock& clock, std::string path)
    : clock_(clock),
      path_(std::move(path)),
      file_(open_file(path_, kAppending, 0600)),
      heartbeat_(clock.after(kBetweenBeats, [this] { beat(); })) {
  recover();
}

void UsageJournal::recover() {
  struct stat status{};
  checked(::fstat(file_.get(), &status), path_);
  const WallTime last_beat(std::chrono::seconds(status.st_mtim.tv_sec) + Duration(status.st_mtim.tv_nsec / 1000));
  std::istringstream lines(read_all(file_.get(), path_));
  for (std::string line; std::getline(lines, line);) {
    std::string event;
    SandboxId id = 0;
    std::int64_t micros = 0;
    if (!(std::istringstream(line) >> event >> id >> micros)) continue;
    if (event == "began") running_[id] = WallTime(Duration(micros));
    if (event != "ended") continue;
    running_.erase(id);
    ends_.push_back({id, WallTime(Duration(micros))});
  }
  for (const auto& [id, began] : std::exchange(running_, {}))
    append("ended", id, ends_.emplace_back(End{id, std::max(began, last_beat)}).at);
  appended_bytes_ += status.st_size;
}

void UsageJournal::note_begin(SandboxId id) { append("began", id, running_[id] = clock_.wall_time()); }

void UsageJournal::note_end(SandboxId id) {
  if (running_.erase(id) > 0) append("ended", id, ends_.emplace_back(End{id, clock_.wall_time()}).at);
}

bool UsageJournal::append(const char* event, SandboxId id, WallTime at) {
  const std::string line = fmt::format("{} {} {}\n", event, id, at.time_since_epoch().count());
  appended_bytes_ += line.size();
  return ::write(file_.get(), line.data(), line.size()) == std::ssize(line);
}

void UsageJournal::forget_ends_before(WallTime time) {
  while (!ends_.empty() && ends_.front().at < time) ends_.pop_front();
  if (std::cmp_greater(appended_bytes_, kMiB)) rewrite();
}

void UsageJournal::rewrite() {
  const std::string draft_path = path_ + ".new";
  UniqueFd draft(::open(draft_path.c_str(), kAppending | O_TRUNC | O_CLOEXEC, 0600));
  if (!draft) return;
  UniqueFd old = std::exchange(file_, std::move(draft));
  bool is_whole = true;
  for (const auto& [id, at] : ends_) is_whole = is_whole && append("ended", id, at);
  for (const auto& [id, at] : running_) is_whole = is_whole && append("began", id, at);
  if (!is_whole || ::rename(draft_path.c_str(), path_.c_str()) < 0) file_ = std::move(old);  // As on a full disk.
  appended_bytes_ = 0;
}

void UsageJournal::beat() {
  if (!running_.empty()) ::futimens(file_.get(), nullptr);
  heartbeat_->set(clock_.now() + kBetweenBeats);
}

}  // namespace sandfleet
