#include "services/sandboxes/long_lived_sandbox.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "os/log.hpp"
#include "os/random.hpp"
#include "services/sandboxes/context.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostRunningCommands = 256;
constexpr std::size_t kEndedCommandsKept = 16;
constexpr std::size_t kMostArgumentBytes = 127 * kKiB;  // Linux takes no more in one argument.
constexpr std::size_t kMostUnreadInputBytes = 16 * kMiB;
constexpr std::size_t kMostContexts = 64;
constexpr std::size_t kMostWatches = 32;
constexpr std::size_t kMostPathBytes = 4095;
constexpr Duration kPauseRetry = std::chrono::seconds(10);

void require_fewer(std::size_t count, std::size_t most, std::string_view what) {
  if (count >= most) throw Refused(RefusalCode::limit_reached, fmt::format("a sandbox has at most {} {}", most, what));
}

void check_arguments(const std::vector<std::string>& argv) {
  std::size_t bytes = 0;
  for (const std::string& argument : argv) {
    if (argument.find('\0') != std::string::npos) throw Refused(RefusalCode::invalid_field, "the command contains NUL");
    bytes += argument.size() + 8;
  }
  if (argv.empty() || argv.front().empty()) throw Refused(RefusalCode::invalid_field, "the command names no program");
  if (bytes > kMostArgumentBytes) {
    throw Refused(RefusalCode::invalid_field, "the command is longer than 127 KiB: write it to a file, and run that");
  }
}

}  // namespace

LongLivedSandbox::LongLivedSandbox(std::shared_ptr<Hold> hold, SandboxIdentity identity, SandboxOptions terms,
                                   const LeaseSettings& settings, std::function<void()> on_end)
    : hold_(std::move(hold)),
      identity_(std::move(identity)),
      terms_(std::move(terms)),
      longest_idle_(settings.longest_idle),
      on_end_(std::move(on_end)),
      began_(hold_->clock().now()),
      last_moment_(std::min(began_ + settings.longest_life, hold_->latest_end())),
      alarm_(hold_->clock().make_alarm([this] { check_time(); })) {
  for (const Language language : {Language::python, Language::javascript}) {
    contexts_.push_back(
        std::make_shared<Context>(hold_, std::string(name_of(language)), language, spec().work_folder, terms_.env));
  }
  hold_->sandbox().on_lost([this] {
    is_lost_ = true;
    alarm_->set({});
  });
  set_time_to_live(terms_.time_to_live);
}

WallTime LongLivedSandbox::expires() const {
  return identity_.started + ((is_paused() ? end_of_pause() : expires_) - began_);
}

Instant LongLivedSandbox::end_of_pause() const {
  if (terms_.pauses_on_expiry) return last_moment_;
  const Instant idle_since = visits_ > 0 ? hold_->clock().now() : last_used_;
  return std::clamp(idle_since + longest_idle_, expires_, last_moment_);
}

Refusal LongLivedSandbox::with_cause(Refusal refusal) const {
  if (refusal.code == RefusalCode::sandbox_lost && ending_) refusal.detail += ": " + explain(*ending_);
  return refusal;
}

void LongLivedSandbox::set_time_to_live(Duration time) {
  last_used_ = hold_->clock().now();
  expires_ = std::min(last_moment_, last_used_ + time);
  alarm_->set(is_lost_ || ends_when_unused_ ? Instant() : expires_);
}

// Pausing only moves the deadline later, so the alarm is not set again for that.
void LongLivedSandbox::check_time() {
  if (ending_) return;
  if (is_lost_ && hold_->sandbox().was_killed_for_disk()) return end(EndReason::disk);
  if (is_lost_) return end(hold_->is_out_of_budget() ? EndReason::budget : EndReason::lost);
  if (ends_when_unused_ && visits_ == 0) return end(EndReason::shutdown);
  const Instant now = hold_->clock().now();
  if (now >= last_moment_) return end(EndReason::max_life);
  const Instant deadline = is_paused() ? end_of_pause() : expires_;
  if (now < deadline) return alarm_->set(deadline);
  if (!terms_.pauses_on_expiry) return end(is_paused() ? EndReason::idle : EndReason::expired);
  alarm_->set(std::min(last_moment_, now + kPauseRetry));
  spawn(hold_->executor(), pause_on_expiry(shared_from_this()));
}

// Its client wants its work kept, so after a failure it runs on until the next try.
Task<> LongLivedSandbox::pause_on_expiry(std::shared_ptr<LongLivedSandbox> self) {
  try {
    co_await self->pause();
  } catch (const Refused& refused) {
    if (!self->ending_) spdlog::warn("sandbox {} has expired, and runs on: {}", self->identity_.id, refused.what());
  }
}

Task<LongLivedSandbox::InUse> LongLivedSandbox::begin_use(std::stop_token stop) {
  const std::shared_ptr<LongLivedSandbox> self = shared_from_this();
  if (is_paused() && !terms_.resumes_on_use) {
    throw Refused(RefusalCode::sandbox_paused, fmt::format("the sandbox {} is paused", identity_.id));
  }
  if (is_paused()) {
    // No reply will tell the client a new expiry, so a deletion must not come before the one that it was last told.
    const Duration promised = terms_.pauses_on_expiry ? Duration(0) : end_of_pause() - hold_->clock().now();
    co_await resume(std::max(terms_.time_to_live, promised));
  }
  co_await hold_->await_unstalled();
  throw_if_cancelled(stop);  // The caller's key may have been revoked meanwhile.
  ++visits_;
  co_return InUse(this, [self](LongLivedSandbox* /*same*/) {
    --self->visits_;
    self->last_used_ = self->hold_->clock().now();
    if (self->ends_when_unused_) self->alarm_->set({});
  });
}

Task<bool> LongLivedSandbox::pause() {
  last_used_ = hold_->clock().now();
  return hold_->set_paused(true);
}

Task<bool> LongLivedSandbox::resume(Duration time_to_live) {
  const bool has_changed = co_await hold_->set_paused(false);
  set_time_to_live(std::max(time_to_live, expires_ - hold_->clock().now()));
  co_return has_changed;
}

Task<> LongLivedSandbox::check_that_it_can_pause() {
  try {
    co_await hold_->set_paused(true);
    co_await hold_->set_paused(false);
  } catch (const Refused&) {
    end(EndReason::deleted);
    throw;
  }
  set_time_to_live(terms_.time_to_live);
}

void LongLivedSandbox::end(EndReason reason) {
  if (ending_) return;
  ending_ = Ending{reason, hold_->clock().wall_time()};
  if (reason != EndReason::deleted) {
    log_event(reason == EndReason::lost ? spdlog::level::warn : spdlog::level::info, "sandbox ended",
              {{"id", identity_.id},
               {"end_reason", name_of(reason)},
               {"tenant", terms_.payer.tenant},
               {"template", spec().name},
               {"backend", spec().backend},
               {"ledger_id", hold_->ledger_id()}});
  }
  hold_->end(reason);
  watches_.clear();
  std::exchange(on_end_, {})();
}

void LongLivedSandbox::end_when_unused() {
  ends_when_unused_ = true;
  alarm_->set({});
}

std::string LongLivedSandbox::absolute(std::string_view path) const {
  if (path.size() > kMostPathBytes || path.find('\0') != std::string_view::npos) {
    throw Refused(RefusalCode::invalid_field, fmt::format("a path has at most {} bytes, and no NUL", kMostPathBytes));
  }
  const bool is_from_home = path == "~" || path.starts_with("~/");
  const std::string joined = is_from_home ? spec().work_folder + std::string(path.substr(1))
                                          : (std::filesystem::path(spec().work_folder) / path).string();
  std::string normal = std::filesystem::path(joined).lexically_normal();
  if (normal.size() > 1 && normal.ends_with('/')) normal.pop_back();
  return normal;
}

std::string LongLivedSandbox::removable(std::string_view path) const {
  std::string whole = absolute(path);
  if (whole != "/" && !(spec().work_folder + '/').starts_with(whole + '/')) return whole;
  throw Refused(RefusalCode::permission_denied, whole + ": the work folder cannot be removed");
}

Task<std::shared_ptr<Command>> LongLivedSandbox::start(CommandRequest request, std::string input, bool keeps_input_open,
                                                       std::stop_token stop) {
  check_arguments(request.argv);
  CallReservation reservation = co_await hold_->reserve_for_call(std::move(stop));
  check_room_for_input(input.size());
  forget_old_commands();
  require_fewer(std::ranges::count_if(commands_, [](const auto& each) { return !each.second->end(); }),
                kMostRunningCommands, "commands running");
  // A person at a terminal is not a runaway program.
  const Duration most = spec().limits.timeout;
  if (!request.terminal) request.timeout = std::min(most, request.timeout.value_or(most));
  request.folder = absolute(request.folder);

  ProcessSpec wanted{
      .argv = request.argv, .env = request.env, .command = CommandSetting{request.folder, request.terminal}};
  wanted.env.insert(terms_.env.begin(), terms_.env.end());
  wanted.env.insert_or_assign("PWD", request.folder);
  if (request.terminal) wanted.env.emplace("TERM", "xterm-256color");
  std::unique_ptr<Process> process = hold_->sandbox().start(wanted);
  const int pid = co_await process->await_pid();
  process->write_input(input);
  auto command = std::make_shared<Command>(hold_, std::move(request), std::move(process), pid);
  if (!keeps_input_open) command->close_input();
  command->begin(std::move(reservation));
  commands_[pid] = command;
  co_return command;
}

void LongLivedSandbox::check_room_for_input(std::size_t bytes) const {
  if (bytes == 0) return;
  for (const auto& [pid, command] : commands_) bytes += command->queued_input_bytes();
  if (bytes > kMostUnreadInputBytes)
    throw Refused(RefusalCode::limit_reached, "the sandbox's commands have 16 MiB of input that they have not read");
}

Task<> LongLivedSandbox::write_input(std::shared_ptr<Command> command, std::string bytes, std::stop_token stop) const {
  check_room_for_input(bytes.size());
  co_await command->write_input(std::move(bytes), std::move(stop));
}

void LongLivedSandbox::forget_old_commands() {
  std::vector<std::pair<Instant, int>> ended;
  for (const auto& [pid, command] : commands_) {
    if (command->end()) ended.emplace_back(command->ended_at(), pid);
  }
  std::ranges::sort(ended, std::greater());
  for (std::size_t place = kEndedCommandsKept; place < ended.size(); ++place) commands_.erase(ended[place].second);
}

std::shared_ptr<Command> LongLivedSandbox::command(int pid) const {
  const auto found = commands_.find(pid);
  if (found == commands_.end())
    throw Refused(RefusalCode::not_found, fmt::format("there is no command with the pid {}", pid));
  return found->second;
}

std::shared_ptr<Context> LongLivedSandbox::context(std::string_view id) const {
  const auto found = std::ranges::find(contexts_, id, &Context::id);
  if (found == contexts_.end())
    throw Refused(RefusalCode::not_found, fmt::format("there is no context {}", id.substr(0, 100)));
  return *found;
}

Task<std::shared_ptr<Context>> LongLivedSandbox::add_context(Language language, std::string folder) {
  require_fewer(contexts_.size(), kMostContexts, "contexts");
  FileRequest making{FileOperation::make_folder, absolute(folder)};
  auto context = std::make_shared<Context>(hold_, random_hex(32), language, making.path, terms_.env);
  const std::shared_ptr<Files> of_sandbox = files();
  try {
    co_await of_sandbox->carry_out(std::move(making), std::stop_token());
  } catch (const Refused& refused) {
    if (refused.code() != RefusalCode::already_exists) throw;
  }
  co_return contexts_.emplace_back(std::move(context));
}

void LongLivedSandbox::remove_context(std::string_view id) {
  const std::shared_ptr<Context> removed = context(id);
  removed->restart();
  if (id != name_of(removed->language())) std::erase(contexts_, removed);
}

Task<std::string> LongLivedSandbox::add_watch(std::string path, bool is_recursive) {
  require_fewer(watches_.size(), kMostWatches, "watchers");
  const std::shared_ptr<Files> of_sandbox = files();
  std::unique_ptr<PolledWatch> added = co_await PolledWatch::begin(*of_sandbox, absolute(path), is_recursive);
  co_return watches_.emplace(random_hex(16), std::move(added)).first->first;
}

PolledWatch& LongLivedSandbox::watch(const std::string& id) const {
  const auto found = watches_.find(id);
  if (found == watches_.end())
    throw Refused(RefusalCode::not_found, fmt::format("there is no watcher {}", id.substr(0, 100)));
  return *found->second;
}

void LongLivedSandbox::remove_watch(const std::string& id) {
  std::ignore = watch(id);
  watches_.erase(id);
}

}  // namespace sandfleet
