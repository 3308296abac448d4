#include "pool/sizing/sizer.hpp"

#include <algorithm>
#include <cmath>

#include "pool/sizing/traffic_state.hpp"

namespace sandfleet {
namespace {

using std::chrono::seconds;

constexpr Duration kLeadUntilMeasured = seconds(2);  // About what a cloud sandbox takes to start.
constexpr Duration kLeastLead = std::chrono::milliseconds(1);
constexpr Duration kHintGrace = seconds(2);
constexpr double kStartsAveraged = 32;
constexpr double kLeastPatienceS = 30;

// Up to this many runs of an on-demand pool are not taken as a sign that more will come after a pause.
constexpr double kFewRuns = 10;

// Discarding a sandbox wastes its start. So a spare is kept if it would be worth starting at `kKeepingPrice` times the
// price of a miss, or if runs will take it within `kLeadsOfSpares` start times.
constexpr double kKeepingPrice = 2.2;
constexpr double kLeadsOfSpares = 0.7;

// From this size on, one more run changes the forecast too little to be worth a new one.
constexpr int kLargePool = 256;

}  // namespace

Sizer::Sizer(SizingGoal goal, WallTime now) : goal_(goal), now_(now), periods_(now), model_(feature_prior()) {
  daily_.advance(now);
}

void Sizer::set_goal(SizingGoal goal) {
  goal_ = goal;
  decided_at_.reset();
}

void Sizer::started_in(Duration time) {
  if (awaits_first_start()) decided_at_.reset();
  starts_ = std::min(starts_ + 1, kStartsAveraged);
  start_s_ += (to_seconds(time) - start_s_) / starts_;
}

std::optional<Duration> Sizer::start_time() const {
  if (starts_ == 0) return std::nullopt;
  return std::chrono::round<Duration>(std::chrono::duration<double>(std::min(start_s_, 86'400.0)));
}

Duration Sizer::lead() const { return std::max(kLeastLead, start_time().value_or(kLeadUntilMeasured)); }

void Sizer::advance(WallTime now) {
  traffic_.pass(now - now_);
  now_ = now;
  periods_.advance(now, lead());
  daily_.advance(now);
  model_.advance(now, lead());
  hints_.advance(now);
}

void Sizer::arrival(bool is_hit, WallTime now) {
  advance(now);
  if (!first_run_at_) first_run_at_ = now;
  const bool is_limited = is_held_down_ || wanted_ > goal_.warm_max;
  price_.arrival(
      {.at = now, .is_hit = is_hit, .could_have_hit = now > *first_run_at_ + lead() && (is_hit || !is_limited)},
      goal_.hit_target, lead());
  timetable_.arrival(now, traffic_.silence_s(), lead());
  traffic_.arrival();
  periods_.arrival();
  daily_.arrival();
  model_.arrival(now, lead());
  hints_.arrival();
  recent_runs_ = (recent_runs_ * 0.999) + 1;
  recent_hits_ = (recent_hits_ * 0.999) + (is_hit ? 1 : 0);
  if (is_hit && kept_ > 0) --kept_;
  has_new_arrival_ = true;
  is_waiting_for_runs_ = true;
}

void Sizer::hint(int runs, Duration within, WallTime now) { hints_.add(runs, now + within + kHintGrace); }

void Sizer::decide(WallTime now) {
  if (decided_at_ && std::chrono::floor<seconds>(now) == std::chrono::floor<seconds>(*decided_at_)) {
    if (!has_new_arrival_) return;
    if (wanted_ >= kLargePool && now - *decided_at_ < lead() / 64) {
      kept_ = std::max(kept_, wanted_);
      return;
    }
  }
  advance(now);
  decided_at_ = now;
  has_new_arrival_ = false;
  update_forecast();
  update_size();
}

bool Sizer::is_barely_used() const { return goal_.is_on_demand && recent_runs_ <= kFewRuns; }

// A forecast by kLeadUntilMeasured would start a dozen local sandboxes beside the one that a first run waits for.
bool Sizer::awaits_first_start() const { return goal_.is_on_demand && starts_ == 0; }

// Whether runs seem to have stopped. The slower a start is, the longer a pause is worth sitting out.
bool Sizer::has_stopped() const {
  if (!traffic_.has_begun() || !is_waiting_for_runs_) return true;
  if (is_barely_used()) return traffic_.silence_s() > kLeastPatienceS;
  const double patience_s = std::clamp(150 * to_seconds(lead()), kLeastPatienceS, 600.0);
  return traffic_.silence_s() > std::max(patience_s, 3 * traffic_.longest_recent_gap_s());
}

void Sizer::update_forecast() {
  const bool is_between_bursts = traffic_.silence_s() >= Timetable::kLeastSilenceS;
  const std::optional<double> peak = is_between_bursts ? timetable_.peak_around(now_ + lead()) : std::nullopt;
  basis_ = peak ? TargetReason::timetable : TargetReason::forecast;
  if (peak || has_stopped() || awaits_first_start()) {
    model_.pause();
    forecast_ = {.lead_s = to_seconds(lead())};
  } else {
    forecast_ = model_.forecast(traffic_state_of(traffic_, periods_, lead()), now_, lead());
  }

  if (peak) {
    forecast_.expected = {*peak / forecast_.lead_s, {.mean = std::sqrt(*peak), .deviation = 0.2}};
  } else if (const double surge = daily_.surge_at(now_ + lead()); surge > 2 * forecast_.per_second()) {
    forecast_.expected = {surge, {.mean = std::sqrt(1 + (surge * forecast_.lead_s)), .deviation = 0.6}};
    basis_ = TargetReason::daily_cycle;
  }
}

void Sizer::update_size() {
  wanted_ = 0;
  int worth_keeping = 0;
  if (forecast_.per_second() > 0) {
    const double price_s = price_.in_gaps(goal_.hit_target) / traffic_.usual_rate();
    // Searching to one above warm_max reveals whether warm_max is what holds the pool down.
    wanted_ = forecast_.best_size(price_s, goal_.warm_max + 1);
    const double spares = std::min<double>(kLeadsOfSpares * forecast_.runs_in_lead(), goal_.warm_max);
    if (kept_ > wanted_) worth_keeping = forecast_.best_size(price_s * kKeepingPrice, kept_) + static_cast<int>(spares);
  }
  worth_keeping = std::max(worth_keeping, wanted_);

  if (kept_ <= worth_keeping) {
    too_many_since_.reset();
  } else {
    if (!too_many_since_) too_many_since_ = now_;
    // Even a fast start is work for the host, so a pool must be too large for at least a second before it shrinks.
    if (now_ - *too_many_since_ >= std::max<Duration>(2 * lead(), seconds(1))) kept_ = worth_keeping;
  }
  kept_ = std::min(std::max(kept_, wanted_), goal_.warm_max);
}

Target Sizer::target() const {
  if (std::max<std::int64_t>(wanted_, hints_.runs()) > goal_.warm_max && goal_.warm_min < goal_.warm_max) {
    return {goal_.warm_max, TargetReason::warm_max};
  }
  const int size = std::min(kept_, goal_.warm_max);
  const auto hinted = static_cast<int>(std::min<std::int64_t>(hints_.runs(), goal_.warm_max));
  if (std::max(size, hinted) <= goal_.warm_min) return {goal_.warm_min, TargetReason::warm_min};
  if (hinted > size) return {hinted, TargetReason::hint};
  if (size > wanted_) return {size, TargetReason::holding};
  return {size, basis_};
}

std::optional<double> Sizer::hit_rate() const {
  return recent_runs_ > 0 ? std::optional(recent_hits_ / recent_runs_) : std::nullopt;
}

double Sizer::recent_use() const { return recent_runs_ * std::exp2(-traffic_.silence_s() / 86'400); }

double Sizer::worth_of(int nth) const {
  constexpr double kUsualHintS = 10;
  const double if_hinted = nth <= hints_.runs() ? std::min(1.0, to_seconds(lead()) / kUsualHintS) : 0;
  return std::max(if_hinted, forecast_.waiting_saved_by(nth));
}

void Sizer::visit(const LearnedVisitor& visitor) {
  traffic_.visit(visitor);
  daily_.visit(visitor);
  timetable_.visit(visitor);
  model_.visit(visitor);
  price_.visit(visitor);
  visitor("starts", {&starts_, 1});
  visitor("start_s", {&start_s_, 1});
  visitor("recent_runs", {&recent_runs_, 1});
  visitor("recent_hits", {&recent_hits_, 1});
}

Learned Sizer::learned() const {
  Learned learned;
  if (!traffic_.has_begun() || is_barely_used()) return learned;
  Sizer(*this).visit(
      [&](const std::string& name, std::span<double> values) { learned[name].assign(values.begin(), values.end()); });
  return learned;
}

void Sizer::resume(const Learned& learned) {
  // A damaged file could otherwise spoil every later forecast.
  const auto is_absurd = [](double value) { return !(std::abs(value) < 1e12); };
  if (std::ranges::any_of(learned, [&](const auto& part) { return std::ranges::any_of(part.second, is_absurd); }))
    return;
  visit([&](const std::string& name, std::span<double> values) {
    const auto found = learned.find(name);
    if (found != learned.end() && found->second.size() == values.size())
      std::ranges::copy(found->second, values.begin());
  });
  decided_at_.reset();
}

}  // namespace sandfleet
