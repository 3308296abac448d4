#pragma once

#include <map>

#include "services/sandboxes/command.hpp"
#include "services/sandboxes/polled_watch.hpp"
#include "services/sandboxes/settings.hpp"

namespace sandfleet {

class Context;
enum class Language : std::uint8_t;

struct SandboxOptions {
  std::string template_name;  // As it was asked for, which may be an alias.
  Attribution payer;
  Environment env;
  Duration time_to_live = std::chrono::minutes(5);
  bool pauses_on_expiry = false;
  bool resumes_on_use = false;
  std::string idempotency_key;  // The tenant's own.
  bool forbids_network = false;
};

struct SandboxIdentity {
  std::string id;
  std::string secret;       // What its tokens are derived from. No client sees it.
  std::int64_t number = 0;  // Rises with each one made.
  PlacementReason placement = PlacementReason::pinned;
  bool was_warm = false;
  WallTime started;
};

// A sandbox that is held over many calls, with what runs in it. Its calls throw Refused.
class LongLivedSandbox : public std::enable_shared_from_this<LongLivedSandbox> {
 public:
  // While one exists the sandbox is not idle.
  using InUse = std::shared_ptr<LongLivedSandbox>;

  LongLivedSandbox(std::shared_ptr<Hold> hold, SandboxIdentity identity, SandboxOptions terms,
                   const LeaseSettings& settings, std::function<void()> on_end);

  [[nodiscard]] const SandboxIdentity& identity() const { return identity_; }
  [[nodiscard]] const SandboxOptions& terms() const { return terms_; }
  [[nodiscard]] const Template& spec() const { return hold_->spec(); }
  [[nodiscard]] bool is_paused() const { return hold_->is_paused(); }
  [[nodiscard]] bool is_stalled() const { return hold_->is_stalled(); }
  [[nodiscard]] double cost_usd() const { return hold_->cost_usd(); }
  [[nodiscard]] DenialMark denial_mark() const { return hold_->denial_mark(); }
  [[nodiscard]] std::vector<Denial> denials(DenialMark since = 0) const { return hold_->denials(since); }

  // When it will end, or pause if its terms say so. It does neither sooner, unless it is asked to, its budget is
  // spent, it is lost or the daemon stops.
  [[nodiscard]] WallTime expires() const;

  // The most that `set_time_to_live` can give it.
  [[nodiscard]] Duration life_left() const { return last_moment_ - hold_->clock().now(); }

  // Nothing while it lives.
  [[nodiscard]] const std::optional<Ending>& ending() const { return ending_; }

  // Adds why the sandbox ended to a refusal that says only that it has.
  [[nodiscard]] Refusal with_cause(Refusal refusal) const;

  // Refuses one that is paused, unless its terms say to resume it.
  [[nodiscard]] Task<InUse> begin_use(std::stop_token stop);

  // From now, and cut to what is left of its longest life.
  void set_time_to_live(Duration time);

  // Each is false if it was so already. Resuming never shortens its time.
  [[nodiscard]] Task<bool> pause();
  [[nodiscard]] Task<bool> resume(Duration time_to_live);

  // Freezes and thaws a new sandbox, as only that shows whether the host can. Ends it and refuses if not.
  [[nodiscard]] Task<> check_that_it_can_pause();

  void end(EndReason reason);

  // For a daemon that is stopping.
  void end_when_unused();

  // `~` and relative paths begin at the work folder.
  [[nodiscard]] std::string absolute(std::string_view path) const;

  // The same, but it refuses the work folder and those above it, which would be emptied and yet stay.
  [[nodiscard]] std::string removable(std::string_view path) const;
  // The timeouts of its commands and cells stand still for as long as the result is kept.
  [[nodiscard]] ProgramClock::Stop stop_timeouts() const { return hold_->stop_timeouts(); }

  [[nodiscard]] std::shared_ptr<Files> files() const { return hold_->sandbox().files(); }

  // Waits for the sandbox's memory. Keep the result for the length of the call. An upload needs this, as files count as
  // memory. Commands and cells reserve for themselves, unless their caller must learn of a refusal earlier.
  [[nodiscard]] Task<CallReservation> reserve_for_call(std::stop_token stop) const {
    return hold_->reserve_for_call(std::move(stop));
  }

  [[nodiscard]] Task<std::shared_ptr<Command>> start(CommandRequest request, std::string input, bool keeps_input_open,
                                                     std::stop_token stop);
  [[nodiscard]] Task<> write_input(std::shared_ptr<Command> command, std::string bytes, std::stop_token stop) const;
  [[nodiscard]] std::shared_ptr<Command> command(int pid) const;
  [[nodiscard]] const std::map<int, std::shared_ptr<Command>>& commands() const { return commands_; }

  // A language's default context has the language's name as its id.
  [[nodiscard]] std::shared_ptr<Context> context(std::string_view id) const;
  [[nodiscard]] const std::vector<std::shared_ptr<Context>>& contexts() const { return contexts_; }
  [[nodiscard]] Task<std::shared_ptr<Context>> add_context(Language language, std::string folder);
  void remove_context(std::string_view id);

  [[nodiscard]] Task<std::string> add_watch(std::string path, bool is_recursive);
  [[nodiscard]] PolledWatch& watch(const std::string& id) const;
  void remove_watch(const std::string& id);

 private:
  void check_time();
  [[nodiscard]] Instant end_of_pause() const;
  static Task<> pause_on_expiry(std::shared_ptr<LongLivedSandbox> self);
  void forget_old_commands();
  void check_room_for_input(std::size_t bytes) const;

  std::shared_ptr<Hold> hold_;
  SandboxIdentity identity_;
  SandboxOptions terms_;
  Duration longest_idle_;
  std::function<void()> on_end_;

  Instant began_;
  Instant last_moment_;
  Instant expires_;
  Instant last_used_;
  int visits_ = 0;
  bool is_lost_ = false;
  bool ends_when_unused_ = false;
  std::optional<Ending> ending_;
  std::unique_ptr<Alarm> alarm_;

  std::map<int, std::shared_ptr<Command>> commands_;
  std::vector<std::shared_ptr<Context>> contexts_;
  std::map<std::string, std::unique_ptr<PolledWatch>> watches_;
};

}  // namespace sandfleet
