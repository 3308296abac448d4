#pragma once

#include <algorithm>
#include <cstdint>

#include "core/time.hpp"

namespace sandfleet {

// The deadlines of one long-lived sandbox. This is a plain value that does no I/O. Its moments are ages, which count
// from the sandbox's start, so they mean the same to the next daemon.
struct Lifetime {
  enum class Pause : std::uint8_t {
    none,
    held,  // Until the client resumes the sandbox.
    idle,  // Nobody asked for it, so the expiry stays, and the next call resumes the sandbox.
  };
  enum class Step : std::uint8_t { pause, pause_as_idle, end_as_expired, end_as_idle, end_at_max_life };
  struct Next {
    Step step = Step::pause;
    Duration at{};
  };

  // The rules, as they were at the sandbox's start.
  bool pauses_on_expiry = false;
  bool ends_when_idle = false;
  Duration longest_idle{};  // Duration::max() if being idle changes nothing.
  Duration longest_pause{};

  Duration last_moment{};  // The end of its longest life, which each pause puts off.
  Duration expires{};
  Duration last_used{};
  Pause pause = Pause::none;
  Duration paused_at{};
  Duration kept_until{};  // An expiry before this only pauses the sandbox, and no pause ends it before this.

  [[nodiscard]] bool is_paused() const { return pause != Pause::none; }
  [[nodiscard]] bool outlasts_expiry() const { return pauses_on_expiry || expires < kept_until; }
  // Whether the pause is one that the client need not know of.
  [[nodiscard]] bool is_only_idle(Duration now) const { return pause == Pause::idle && now < expires; }
  [[nodiscard]] Duration life_left(Duration now) const { return last_moment - (is_paused() ? paused_at : now); }

  void set_time_to_live(Duration now, Duration time) {
    last_used = now;
    expires = now + std::min(time, life_left(now));
  }

  void begin_pause(Duration now, Pause kind) {
    if (!is_paused()) paused_at = now;
    pause = kind;
  }

  void end_pause(Duration now) {
    last_moment += now - paused_at;
    last_used = now;
    pause = Pause::none;
  }

  // The expiry to tell the client: when the sandbox ends, or when it is paused if it runs and pauses on expiry.
  [[nodiscard]] Duration told_expiry(Duration now) const {
    return is_paused() && !is_only_idle(now) ? next().at : expires;
  }

  // For a paused sandbox whose time ran out while there was no daemon, as on a machine that was off or in a backup. Its
  // client had no way to resume it, and gets one more day.
  void excuse_late_resume(Duration now) {
    if (pause == Pause::held && next().at <= now)
      kept_until = now + std::min<Duration>(longest_pause, std::chrono::days(1));
  }

  // What happens next if nobody uses the sandbox, and when.
  [[nodiscard]] Next next() const {
    if (pause == Pause::idle && !outlasts_expiry()) return {Step::end_as_expired, expires};
    if (is_paused()) return {Step::end_as_idle, std::max({expires, paused_at + longest_pause, kept_until})};
    if (expires - last_used > longest_idle)
      return {ends_when_idle ? Step::end_as_idle : Step::pause_as_idle, last_used + longest_idle};
    if (expires >= last_moment) return {Step::end_at_max_life, last_moment};
    return {outlasts_expiry() ? Step::pause : Step::end_as_expired, expires};
  }
};

}  // namespace sandfleet
