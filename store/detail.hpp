// A sandbox's own rows, and their division among periods. Roll-ups and reports both count by this.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/calendar.hpp"
#include "store/sql.hpp"
#include "store/usage.hpp"

namespace sandfleet {

// Each hour lists the blocks of sandbox ids that have a part in it. That finds them without an index on time, which
// every commit would pay for.
inline constexpr SandboxId kIdsPerBlock = 64;

struct SandboxDetail {
  struct Stay {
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
  Account pool;
  bool is_rolled_up = false;
  WallTime latest;  // Of all its rows. That is its end, unless the date was set back meanwhile.
  std::vector<Stay> stays;
  std::optional<Run> run;
};

class DetailReader {
 public:
  explicit DetailReader(const SQLite::Database& database);

  // Those from `first` to `last`, with open intervals counted up to `now`.
  [[nodiscard]] std::vector<SandboxDetail> read(SandboxId first, SandboxId last, WallTime now = {});
  [[nodiscard]] std::vector<SandboxDetail> read_block(std::int64_t block);

 private:
  SQLite::Statement sandboxes_;
  SQLite::Statement intervals_;
  SQLite::Statement runs_;
};

// The part of a stay that lies in one period, or a run that ended in it.
struct Piece {
  WallTime period;
  const Attribution* payer = nullptr;
  const SandboxDetail::Stay* stay = nullptr;
  Duration time{};
  const SandboxDetail::Run* run = nullptr;

  void add_to(Usage& usage) const;
};

[[nodiscard]] std::vector<Piece> split(const SandboxDetail& sandbox, Period window,
                                       const std::function<Period(WallTime)>& period_of);

}  // namespace sandfleet
