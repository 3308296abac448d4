#include "pool/memory_plan.hpp"

#include <functional>
#include <map>

namespace sandfleet {
namespace {

// The working state of one plan_memory call. Each order is applied to the planner's own copy of the claims.
class MemoryPlanner {
 public:
  using State = MemoryClaim::State;

  MemoryPlanner(std::vector<MemoryClaim> claims, MemoryRoom room)
      : claims_(std::move(claims)), room_(room), orders_(claims_.size()) {
    for (MemoryClaim& claim : claims_) {
      claim.limit_bytes = std::min(claim.limit_bytes, room.host_bytes);
      reserved_ += claim.reserved_bytes();
      least_reserved_ += claim.watched_bytes();
      Tenant& tenant = tenants_[claim.tenant];
      tenant.used_bytes += claim.used_bytes();
      const std::int64_t call_bytes = claim.limit_bytes - claim.watched_bytes() + margin_bytes(claim.limit_bytes);
      tenant.largest_call_bytes = std::max(tenant.largest_call_bytes, call_bytes);
      largest_limit_ = std::max(largest_limit_, claim.limit_bytes);
      if (claim.may_checkpoint || claim.is_checkpointing) freeable_bytes_ += claim.watched_bytes();
    }
  }

  std::vector<MemoryOrder> plan() && {
    // A stalled sandbox is in the middle of its work, so it goes before any call that has yet to start.
    for (std::size_t index = 0; index < claims_.size(); ++index) {
      if (claims_[index].state == State::stalled) orders_[index] = serve(claims_[index]);
    }
    extend_margins();
    for (std::size_t index = 0; index < claims_.size(); ++index) {
      MemoryClaim& claim = claims_[index];
      if (!claim.has_waiting_call || orders_[index] != MemoryOrder::none) continue;
      if (claim.state == State::watched) orders_[index] = serve(claim);
      if (claim.state == State::checkpointed) orders_[index] = wake(claim);
    }
    checkpoint_idle();
    shrink();
    return std::move(orders_);
  }

 private:
  struct Tenant {
    std::int64_t used_bytes = 0;
    std::int64_t largest_call_bytes = 0;  // The most room that a call in one of the tenant's sandboxes may need.
  };

  [[nodiscard]] std::int64_t room_for(const MemoryClaim& claim) const {
    return std::max(room_.share_bytes, claim.limit_bytes);
  }

  // Whether the whole limit of `claim` would fit once every other sandbox counted only for what it holds.
  [[nodiscard]] bool could_have_whole(const MemoryClaim& claim, std::int64_t spare_bytes) const {
    return least_reserved_ - claim.watched_bytes() + claim.limit_bytes + spare_bytes <= room_for(claim);
  }

  // Whether the tenant's other sandboxes use enough memory to be a cause of a shortage.
  [[nodiscard]] bool is_of_heavy_tenant(const MemoryClaim& claim) const {
    return tenants_.at(claim.tenant).used_bytes - claim.used_bytes() >= claim.limit_bytes / 2;
  }

  // How much memory must stay free after `claim` is served. A new call leaves a margin, because sandboxes that stall
  // later may overshoot before they freeze. A heavy tenant also leaves room for a call by any tenant that uses less,
  // whose sandbox could otherwise stay frozen.
  [[nodiscard]] std::int64_t spare_bytes_for(const MemoryClaim& claim) const {
    std::int64_t bytes = claim.state == State::stalled ? 0 : margin_bytes(claim.limit_bytes);
    if (!is_of_heavy_tenant(claim)) return bytes;
    const std::int64_t own_bytes = tenants_.at(claim.tenant).used_bytes;
    for (const auto& [name, other] : tenants_) {
      if (other.used_bytes < own_bytes) bytes = std::max(bytes, other.largest_call_bytes);
    }
    // The cap keeps one large idle sandbox from shutting out many small ones.
    return std::min(bytes, claim.limit_bytes + margin_bytes(claim.limit_bytes));
  }

  MemoryOrder serve(MemoryClaim& claim) {
    const std::int64_t spare_bytes = spare_bytes_for(claim);
    if (could_have_whole(claim, spare_bytes)) {
      const std::int64_t more_bytes = claim.limit_bytes - claim.watched_bytes();
      if (is_line_blocked_ || reserved_ + more_bytes + spare_bytes > room_for(claim)) {
        // A claim that waits only to leave room for other tenants must not block the line, or they could not use that
        // room.
        is_line_blocked_ |=
            reserved_ + more_bytes + std::min(spare_bytes, margin_bytes(claim.limit_bytes)) > room_for(claim);
        awaited_bytes_ += more_bytes + spare_bytes;
        return MemoryOrder::none;
      }
      change(claim, State::whole);
      return MemoryOrder::reserve_whole;
    }
    // The whole limit will not fit until some sandbox frees memory, so this claim does not block the claims behind it.
    if (claim.state == State::stalled || is_of_heavy_tenant(claim)) return MemoryOrder::none;
    return MemoryOrder::start_watched;
  }

  [[nodiscard]] static std::int64_t least_bytes_to_wake(const MemoryClaim& claim) {
    return std::min(claim.limit_bytes, claim.held_bytes + margin_bytes(claim.limit_bytes));
  }

  // A sandbox is woken for a call, and cannot be checkpointed while that call waits. If many were woken without room
  // for one's whole limit, all would wait for each other. So that is done only when waiting would bring no such room.
  [[nodiscard]] bool is_worth_waiting_to_wake(const MemoryClaim& claim) const {
    const std::int64_t spare_bytes = spare_bytes_for(claim);
    if (could_have_whole(claim, spare_bytes)) return false;
    const auto is_at_work = [](const MemoryClaim& other) {
      return other.state != State::checkpointed && !other.is_steady;
    };
    return could_have_whole(claim, spare_bytes - freeable_bytes_) || std::ranges::any_of(claims_, is_at_work);
  }

  MemoryOrder wake(MemoryClaim& claim) {
    if (is_worth_waiting_to_wake(claim)) return MemoryOrder::none;
    const std::int64_t spare_bytes = is_of_heavy_tenant(claim) ? spare_bytes_for(claim) : 0;
    const std::int64_t free_bytes = is_line_blocked_ ? 0 : room_for(claim) - reserved_ - spare_bytes;
    if (free_bytes < least_bytes_to_wake(claim)) {
      awaited_bytes_ += least_bytes_to_wake(claim) + spare_bytes;
      return MemoryOrder::none;
    }
    const bool has_room_for_whole = free_bytes >= claim.limit_bytes + margin_bytes(claim.limit_bytes);
    claim.is_steady = false;
    change(claim, has_room_for_whole ? State::whole : State::watched);
    return has_room_for_whole ? MemoryOrder::reserve_whole : MemoryOrder::extend_margin;
  }

  // How much must be checkpointed so that any one of the waiting calls and runs can go on. A
  // checkpoint costs far more than a wait for another call's end, so no room is made for several at once.
  [[nodiscard]] std::int64_t deficit_bytes() const {
    std::int64_t deficit = 0;
    const auto note_need = [&](std::int64_t need_bytes, std::int64_t room_bytes, bool does_part_help) {
      const std::int64_t lacking = least_reserved_ + need_bytes - room_bytes;
      if (does_part_help || lacking <= freeable_bytes_) deficit = std::max(deficit, lacking);
    };
    note_need(0, std::max(room_.share_bytes, largest_limit_), /*does_part_help=*/true);
    // Room for one call is made ahead, because calls may come to all sandboxes at once, and leave none of them idle.
    const std::int64_t call_bytes = largest_limit_ + margin_bytes(largest_limit_);
    note_need(std::min(call_bytes, room_.share_bytes / 2), room_.share_bytes, /*does_part_help=*/false);
    note_need(room_.run_bytes, room_.host_bytes, /*does_part_help=*/false);
    for (const MemoryClaim& claim : claims_) {
      const bool is_stalled = claim.state == State::stalled;
      if (!is_stalled && !claim.has_waiting_call) continue;
      const std::int64_t spare_bytes = spare_bytes_for(claim);
      note_need(claim.limit_bytes - claim.watched_bytes() + spare_bytes, room_for(claim), is_stalled);
      if (claim.state == State::checkpointed)
        note_need(least_bytes_to_wake(claim) + spare_bytes, room_for(claim), /*does_part_help=*/true);
    }
    return deficit;
  }

  void checkpoint_idle() {
    constexpr int kMostAtOnce = 4;  // A call must wait for a checkpoint that has been ordered.
    int under_way = 0;
    std::int64_t soon_free_bytes = 0;
    for (const MemoryClaim& claim : claims_) {
      if (claim.is_checkpointing) soon_free_bytes += claim.watched_bytes();
      if (claim.is_checkpointing) ++under_way;
    }
    std::int64_t deficit = freeable_bytes_ == 0 ? 0 : deficit_bytes() - soon_free_bytes;
    for (std::size_t index = 0; index < claims_.size() && deficit > 0 && under_way < kMostAtOnce; ++index) {
      if (!claims_[index].may_checkpoint) continue;
      orders_[index] = MemoryOrder::checkpoint;
      deficit -= claims_[index].watched_bytes();
      ++under_way;
    }
  }

  // Stalled sandboxes that cannot have their whole limits share what is left. Of each tenant's sandboxes only the
  // largest goes on: if all grew together, they could use up the room before any had finished.
  void extend_margins() {
    std::vector<std::size_t> stalled;
    for (std::size_t index = 0; index < claims_.size(); ++index) {
      const MemoryClaim& claim = claims_[index];
      if (claim.state == State::stalled && !could_have_whole(claim, spare_bytes_for(claim))) stalled.push_back(index);
    }
    std::ranges::stable_sort(stalled, std::greater(), [this](std::size_t index) { return claims_[index].held_bytes; });
    for (const std::size_t index : stalled) {
      MemoryClaim& claim = claims_[index];
      const auto goes_first = [&claim](const MemoryClaim& other) {
        const bool is_growing = other.state == State::watched && !other.is_steady && !other.has_waiting_call;
        return is_growing && other.tenant == claim.tenant && other.held_bytes >= claim.held_bytes;
      };
      if (std::ranges::none_of(claims_, goes_first)) orders_[index] = extend_margin(claim);
    }
  }

  MemoryOrder extend_margin(MemoryClaim& claim) {
    const std::int64_t spare_bytes = spare_bytes_for(claim);
    const auto can_any_finish = [this] {
      return std::ranges::any_of(claims_, [this](const MemoryClaim& each) { return could_have_whole(each, 0); });
    };
    const bool could_any_finish = can_any_finish();
    change(claim, State::watched);
    claim.is_steady = false;
    // Never take the room of the last sandbox that can still reach its limit, or all could end up waiting for each
    // other.
    if (!is_line_blocked_ && reserved_ + spare_bytes <= room_for(claim) && can_any_finish() == could_any_finish)
      return MemoryOrder::extend_margin;
    change(claim, State::stalled);
    awaited_bytes_ += margin_bytes(claim.limit_bytes);
    return MemoryOrder::none;
  }

  void change(MemoryClaim& claim, State state) {
    reserved_ -= claim.reserved_bytes();
    least_reserved_ -= claim.watched_bytes();
    tenants_.at(claim.tenant).used_bytes -= claim.used_bytes();
    claim.state = state;
    claim.has_small_margin = false;
    tenants_.at(claim.tenant).used_bytes += claim.used_bytes();
    reserved_ += claim.reserved_bytes();
    least_reserved_ += claim.watched_bytes();
  }

  // Setting a watch takes milliseconds, so idle sandboxes give up their limits before the next call needs the room. A
  // sandbox that is in a call gives up its limit only for work that is already waiting.
  void shrink() {
    std::int64_t soon_reserved = reserved_;
    for (const MemoryClaim& claim : claims_) {
      if (claim.state == State::shrinking) soon_reserved -= claim.limit_bytes - claim.watched_bytes();
    }
    const auto shrink_down_to = [&](std::int64_t most_bytes, bool MemoryClaim::* may_shrink) {
      for (std::size_t index = 0; index < claims_.size() && soon_reserved > most_bytes; ++index) {
        const MemoryClaim& claim = claims_[index];
        if (claim.state != State::whole || orders_[index] != MemoryOrder::none || !(claim.*may_shrink)) continue;
        orders_[index] = MemoryOrder::shrink;
        soon_reserved -= claim.limit_bytes - claim.watched_bytes();
      }
    };
    const std::int64_t needed_at_most = room_.do_runs_wait ? 0 : room_.share_bytes - awaited_bytes_;
    const bool is_any_watched =
        std::ranges::any_of(claims_, [](const MemoryClaim& claim) { return claim.state != State::whole; });
    shrink_down_to(needed_at_most - (is_any_watched ? largest_limit_ : 0), &MemoryClaim::is_idle);
    shrink_down_to(needed_at_most, &MemoryClaim::is_steady);
  }

  std::vector<MemoryClaim> claims_;
  MemoryRoom room_;
  std::vector<MemoryOrder> orders_;
  std::map<std::string_view, Tenant> tenants_;
  std::int64_t reserved_ = 0;
  std::int64_t least_reserved_ = 0;  // What `reserved_` would be if every sandbox were watched.
  std::int64_t awaited_bytes_ = 0;   // What the claims that were left waiting need.
  std::int64_t freeable_bytes_ = 0;  // The part of `least_reserved_` that checkpoints can free.
  std::int64_t largest_limit_ = 0;
  bool is_line_blocked_ = false;  // A claim waits for room that is about to come, and later ones must not take it.
};

}  // namespace

std::vector<MemoryOrder> plan_memory(std::vector<MemoryClaim> claims, MemoryRoom room) {
  return MemoryPlanner(std::move(claims), room).plan();
}

}  // namespace sandfleet
