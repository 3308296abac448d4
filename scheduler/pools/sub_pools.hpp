#pragma once

#include <list>
#include <optional>
#include <unordered_map>
#include <vector>

#include "scheduler/pools/sub_pool.hpp"

namespace sandfleet {

// The sub-pools of one pool, and which tenant may use which. There is always at least one. This is what keeps two
// tenants from getting forks of the same zygote; pool/zygote_shares.hpp decides how many each zygote keeps ready. Each
// Pool owns one.
class SubPools {
 public:
  enum class Kind : std::uint8_t {
    without_bases,  // The backend starts each sandbox by itself.
    one_base,       // One base builds the sandboxes of all tenants.
    zygotes,        // Each tenant gets forks of a zygote of its own.
  };

  SubPools() : sub_pools_(1) {}

  [[nodiscard]] auto begin() { return sub_pools_.begin(); }
  [[nodiscard]] auto end() { return sub_pools_.end(); }
  [[nodiscard]] std::size_t size() const { return sub_pools_.size(); }
  [[nodiscard]] Kind kind() const { return kind_; }

  // For a new or changed template, when the pool has no unused sandbox. Stops the bases and forgets their size.
  void reset(Kind kind);

  // For a pool that has no unused sandbox and no base. Leaves one sub-pool, which has no owner.
  void forget_tenants();

  // The only sub-pool whose sandboxes that tenant may get. If the tenant owns no zygote, a spare one becomes its own
  // for good. The sub-pool lasts at least until the second call of `share_target` from now.
  [[nodiscard]] SubPool& claim(TenantId tenant);

  void note_lease(SubPool& sub_pool, Instant now);

  // The tenant has announced runs, which need sandboxes from a zygote of its own.
  void note_hint(TenantId tenant, int runs, Duration within, Instant now);

  // Divides the pool's target among the sub-pools, adds the spares that are missing, and removes the unneeded
  // sub-pools.
  void share_target(int target, int warm_max, Instant now);

  // How many sandboxes the last `share_target` added to the target, so that every kept zygote has one.
  [[nodiscard]] int added_to_target() const { return added_to_target_; }

  // Appends a view of each sub-pool, given that of the whole pool and the memory of its site. `is_resting` is as
  // in BaseBook.
  void add_views(const PoolView& whole, std::int64_t site_bytes, bool is_resting, std::vector<PoolView>& views);

  // What a base of this pool counts for while it starts.
  [[nodiscard]] std::int64_t expected_base_bytes(std::int64_t lease_bytes, std::int64_t site_bytes) const;
  void note_base_bytes(std::int64_t bytes) { measured_base_bytes_ = bytes; }

  // What a waiting run could free by stopping this pool's bases.
  [[nodiscard]] std::int64_t idle_base_bytes() const;

  void stop_bases();

 private:
  void remove_unneeded();
  void describe_base(const SubPool& sub_pool, std::int64_t site_bytes, bool is_resting, PoolView& view) const;

  Kind kind_ = Kind::without_bases;
  std::list<SubPool> sub_pools_;
  std::unordered_map<TenantId, SubPool*> owned_;
  TenantDemand demand_;
  int added_to_target_ = 0;
  std::optional<std::int64_t> measured_base_bytes_;
};

}  // namespace sandfleet
