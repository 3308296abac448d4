#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "backends/bases.hpp"

namespace sandfleet {

// One base as the scheduler counts it. Its sub-pool, its starts and its sandboxes share this record.
struct CountedBase {
  std::shared_ptr<BaseHandle> handle;  // Null once the scheduler has let go of the base.
  Instant began;
  std::int64_t bytes = 0;  // An estimate until the base is ready.
  bool is_ready = false;
  int unused = 0;  // Its sandboxes that are ready or starting.
  int leases = 0;

  [[nodiscard]] bool is_usable() const { return handle && handle->is_usable(); }
};

// The memory of one site's bases, each from its start until its processes have ended. The CapacityBook owns it.
class BaseBook {
 public:
  // `changed` is called when a base has gone.
  explicit BaseBook(std::function<void()> changed) : changed_(std::move(changed)) {}

  // `measured` is given the base's size once it is ready, unless it has been let go of by then.
  [[nodiscard]] std::shared_ptr<CountedBase> start(BaseMaker& maker, const Template& spec, std::int64_t estimated_bytes,
                                                   Instant now, std::function<void(std::int64_t)> measured);

  [[nodiscard]] std::int64_t bytes() const;

  // The part of `bytes` that will be free soon.
  [[nodiscard]] std::int64_t stopping_bytes() const;

  // The part of `bytes` that leases depend on.
  [[nodiscard]] std::int64_t leased_bytes() const;

  // The size of the largest ready base that no lease depends on.
  [[nodiscard]] std::int64_t largest_unleased_bytes() const;

  [[nodiscard]] bool is_empty() const { return bases_.empty(); }

  // After a base has given way to a run, bases rest for a while: none is started just to refill a pool. On a full host
  // every run would otherwise stop some bases, and the refill after it would start as many.
  void note_gave_way(Instant now) { rests_until_ = now + std::chrono::seconds(15); }
  [[nodiscard]] bool is_resting(Instant now) const { return now < rests_until_; }

 private:
  std::function<void()> changed_;
  std::vector<std::shared_ptr<CountedBase>> bases_;
  Instant rests_until_ = Instant::min();
};

}  // namespace sandfleet
