// Reads a sandbox's detail rows, and splits them among periods such as hours. Roll-ups and reports both count with this
// code, so they agree.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/calendar.hpp"
#include "store/sql.hpp"
#include "store/usage.hpp"

namespace sandfleet {

// Sandbox ids are grouped in blocks of this size, and each hour lists the blocks that have usage in it. That finds an
// hour's sandboxes without an index on time, which every commit would pay for.
inline constexpr SandboxId kIdsPerBlock = 64;

// One sandbox's rows in `sandboxes`, `intervals` and `runs`.
struct SandboxDetail {
  struct Interval {
    SandboxState state = SandboxState::starting;
    Period period;
    double usd_per_second = 0;
    Attribution payer;
  };

  struct Run {
    WallTime finished;
    bool warm = false;
    Duration wait{};
    Duration run{};
    Attribution payer;
  };

  SandboxId id = 0;
  Account pool;  // Without a tenant or a tool.
  bool is_rolled_up = false;
  // The latest time in any of its rows. That is the sandbox's end, unless the date was set back meanwhile.
  WallTime latest;
  std::vector<Interval> intervals;
  std::optional<Run> run;
};

// Holds the prepared statements that read SandboxDetails. The database must outlive it.
class DetailReader {
 public:
  explicit DetailReader(const SQLite::Database& database);

  // The sandboxes with ids from `first` to `last`, inclusive. Open intervals count up to `now`.
  [[nodiscard]] std::vector<SandboxDetail> read(SandboxId first, SandboxId last, WallTime now = {});
  [[nodiscard]] std::vector<SandboxDetail> read_block(std::int64_t block);

 private:
  SQLite::Statement sandboxes_;
  SQLite::Statement intervals_;
  SQLite::Statement runs_;
};

// The part of an interval that lies in one period, or else a run that ended in that period. It points into a
// SandboxDetail.
struct Piece {
  WallTime period;  // The period's start.
  const Attribution* payer = nullptr;
  const SandboxDetail::Interval* interval = nullptr;
  Duration time{};
  const SandboxDetail::Run* run = nullptr;

  void add_to(Usage& usage) const;
};

// Splits what lies within `window` into pieces. `period_of` gives the period that contains a time.
[[nodiscard]] std::vector<Piece> split(const SandboxDetail& sandbox, Period window,
                                       const std::function<Period(WallTime)>& period_of);

}  // namespace sandfleet
