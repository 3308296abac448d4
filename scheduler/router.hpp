#pragma once

#include "cost_model/placer.hpp"
#include "pool/route.hpp"
#include "scheduler/fleet.hpp"
#include "scheduler/pool_target.hpp"

namespace sandfleet {

// A template, with a pool on each of its backends.
struct Offer {
  std::shared_ptr<const Template> spec;
  std::vector<std::size_t> pools;  // In the order of its backends. Empty once it is removed.
  double share_owed = 0;           // To the host, by `local_share`.

  [[nodiscard]] bool has_choice() const { return pools.size() > 1; }
};

// What one lease asks of its placement.
struct Wish {
  bool prefers_host = true;
  PlacementReason reason = PlacementReason::pinned;  // For its first choice.
  std::vector<std::size_t> avoided_sites;            // Unless that leaves it none.
  std::optional<Duration> longest_wait;
};

struct PlacementStatus {
  Placer placer;
  PlacementReason reason = PlacementReason::pinned;  // For work that may leave, and gets its first choice.
  int hosts_wanted = 1;
  std::vector<std::string> host_needed_for;
};

// Chooses among a template's backends. docs/placement.md gives the rules.
class Router {
 public:
  // Routes the leases that wait at one instant, oldest first. Each takes from the room that the next one sees.
  class Round {
   public:
    explicit Round(const Router& router);

    [[nodiscard]] Destination route(const Offer& offer, const Wish& wish, Duration waited);

   private:
    friend Router;

    [[nodiscard]] std::vector<Candidate> candidates(const Offer& offer, const Wish& wish, Duration waited) const;
    [[nodiscard]] Duration wait_for_room(const Fleet::Pool& pool) const;
    [[nodiscard]] Availability standing_of(std::size_t index) const;
    void claim(std::size_t index);

    const Router& router_;
    std::vector<PoolView> pools_;
    std::vector<SiteView> sites_;  // Room that unused sandboxes have is counted as free.
    std::vector<int> waiting_;     // By site.
  };

  Router(Clock& clock, const Fleet& fleet, PlacementSettings settings, PlacementHistory history);

  void reload(PlacementSettings settings) { placer_.reload(std::move(settings)); }

  // Tells the model of the load since the last call.
  void measure(const std::vector<Offer>& offers);

  // Once for each lease.
  [[nodiscard]] Wish next_wish(Offer& offer, std::vector<std::size_t> avoided_sites,
                               std::optional<Duration> longest_wait) const;

  // For each of the offer's pools.
  [[nodiscard]] std::vector<PoolRole> roles(const Offer& offer) const;

  [[nodiscard]] const PlacementHistory& history() const { return placer_.history(); }
  [[nodiscard]] PlacementStatus status(const std::vector<Offer>& offers) const;

 private:
  struct Counted {
    std::int64_t leases = 0;
    Duration busy_time{};
  };

  [[nodiscard]] PlacementReason usual_reason(bool is_movable) const;
  [[nodiscard]] LoadSample load_of(const Offer& offer, Instant now);
  [[nodiscard]] bool is_out(std::size_t pool) const;
  [[nodiscard]] std::optional<std::string> need_for_host(const Offer& offer) const;

  Clock& clock_;
  const Fleet& fleet_;
  Placer placer_;
  Instant measured_until_;
  std::vector<Counted> counted_;  // By pool.
};

}  // namespace sandfleet
