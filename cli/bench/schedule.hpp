// When the runs of a load are due. This reads no clock: times are offsets from the load's start.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <random>
#include <span>
#include <variant>
#include <vector>

namespace sandfleet::bench {

using Nanos = std::chrono::nanoseconds;

// Runs are due at set times, however slowly the daemon answers.
struct OpenLoop {
  double per_second = 20;
  bool poisson = false;
  std::uint64_t seed = 1;
};

// An open loop whose times are given.
struct Replayed {
  std::vector<Nanos> due;  // Rising from zero.
};

// Each client sends its next run when its last is answered.
struct ClosedLoop {
  int clients = 1;
};

// All runs are due at the start.
struct Burst {
  int size = 1;
};

using Pacing = std::variant<OpenLoop, ClosedLoop, Burst, Replayed>;

// How long a load goes on. It stops sending at whichever limit comes first.
struct Extent {
  std::optional<std::int64_t> runs{};
  std::optional<Nanos> duration{};

  [[nodiscard]] bool admits(std::int64_t index, Nanos due) const {
    return (!runs || index < *runs) && (!duration || due < *duration);
  }
};

// Gives the due times of an open loop, in order. The first is zero.
class Schedule {
 public:
  Schedule(OpenLoop pacing, Extent extent) : pacing_(pacing), extent_(extent), random_(pacing.seed) {}

  // `pacing` must outlive the schedule.
  Schedule(const Replayed& pacing, Extent extent) : Schedule(OpenLoop(), extent) { given_ = pacing.due; }

  // Empty once the extent is used up.
  [[nodiscard]] std::optional<Nanos> next();

 private:
  OpenLoop pacing_;
  std::optional<std::span<const Nanos>> given_;
  Extent extent_;
  std::mt19937_64 random_;
  std::int64_t index_ = 0;
  double position_ = 0;  // In mean gaps, so that even pacing adds whole numbers and never drifts.
};

}  // namespace sandfleet::bench
