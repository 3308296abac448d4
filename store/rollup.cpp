#include "store/rollup.hpp"

namespace sandfleet {
namespace {

// The least step is large enough to keep up when commits never pause, and small enough not to hold a commit up for
// long.
constexpr int kLeastPerStep = 16;
constexpr int kMostPerStep = 1024;
constexpr std::int64_t kViewsPerLabel = 2;

}  // namespace

Rollup::Rollup(const SQLite::Database& database, Calendar calendar)
    : calendar_(calendar),
      detail_(database),
      table_(database),
      next_ended_(database, R"sql(
        SELECT id FROM to_roll_up CROSS JOIN sandboxes USING (id)
        WHERE id > ? AND ended_us IS NOT NULL ORDER BY id LIMIT ?)sql"),
      mark_rolled_up_(database, "DELETE FROM to_roll_up WHERE id = ?"),
      neighbouring_hours_(database, R"sql(
        SELECT * FROM (SELECT start_us, end_us FROM hours WHERE start_us <= ?1 ORDER BY start_us DESC LIMIT 1)
        UNION ALL SELECT * FROM (SELECT start_us, end_us FROM hours WHERE start_us > ?1 ORDER BY start_us LIMIT 1))sql"),
      add_hour_(database, "INSERT OR IGNORE INTO hours (start_us, end_us, has_detail) VALUES (?, ?, 1)"),
      add_block_(database, "INSERT OR IGNORE INTO hour_blocks (hour_us, block) VALUES (?, ?)"),
      count_label_rows_(database, R"sql(
        SELECT count(*), max(row_count) FILTER (WHERE view = ?2) FROM hour_labels WHERE hour_us = ?1)sql"),
      put_label_rows_(database, "REPLACE INTO hour_labels (hour_us, view, row_count, is_whole) VALUES (?, ?, ?, ?)") {}

bool Rollup::step(const std::function<bool()>& should_yield) {
  Step step;
  bool has_more = true;
  for (int taken = 0; has_more && taken < kMostPerStep && (taken == 0 || !should_yield()); taken += kLeastPerStep) {
    std::vector<SandboxId> ids;
    for_each_row(with(next_ended_, after_, kLeastPerStep), [&](Columns row) { ids.push_back(row.integer()); });
    for (const SandboxId id : ids) {
      add_sandbox(detail_.read(id, id).front(), step);
      execute(mark_rolled_up_, id);
    }
    has_more = ids.size() == kLeastPerStep;
    after_ = has_more ? ids.back() : 0;
  }
  write(step);
  return has_more;
}

void Rollup::add_sandbox(const SandboxDetail& sandbox, Step& step) {
  const std::int64_t block = sandbox.id / kIdsPerBlock;
  step.blocks.emplace(hour_of(sandbox.latest, step).start, block);  // Retention deletes the sandbox with this hour.
  for (const Piece& piece : split(sandbox, kAllTime, [&](WallTime time) { return hour_of(time, step); })) {
    step.blocks.emplace(piece.period, block);
    const auto add_to_view = [&](const char* view, const Account& account) {
      piece.add_to(step.views[view][{piece.period, account}]);
      for (const auto& [name, value] : piece.payer->labels) {
        piece.add_to(step.views[label_view(name, view)][{piece.period, account, value}]);
      }
    };
    Account account = sandbox.pool;
    add_to_view(kPoolView, account);
    account.tenant = piece.payer->tenant;
    account.tool = piece.payer->tool;
    add_to_view(kPayerView, account);
  }
}

// Hours follow the time zone, but are cut to fit around hours stored under an earlier zone, so that no two ever
// overlap.
Period Rollup::hour_of(WallTime time, Step& step) {
  if (const auto known = step.hours.upper_bound(time); known != step.hours.end() && known->second.contains(time)) {
    return known->second;
  }
  Period hour = calendar_.period_of(time, TimeUnit::hour);
  std::optional<Period> stored;
  for_each_row(with(neighbouring_hours_, micros(time)), [&](Columns row) {
    const Period other{row.time(), row.time()};
    if (other.contains(time)) stored = other;
    hour = overlap(hour, other.start > time ? Period{hour.start, other.start} : Period{other.end, hour.end});
  });
  hour = stored.value_or(hour);
  execute(add_hour_, micros(hour.start), micros(hour.end));
  return step.hours[hour.end] = hour;
}

void Rollup::write(Step& step) {
  for (const auto& [hour, block] : step.blocks) execute(add_block_, micros(hour), block);
  for (auto& [view, rows] : step.views) {
    for (auto& [key, usage] : rows) {
      const bool is_stored = table_.read_row(view, key, usage);
      if (is_stored || !key.label || admit_label_row(key.period, view)) table_.write_row(view, key, usage);
    }
  }
}

// Whether the hour has room for another row of this label. A refusal is recorded, so that reports turn to the detail
// rows or say that they are incomplete.
bool Rollup::admit_label_row(WallTime hour, const std::string& view) {
  std::int64_t views = 0;
  std::int64_t rows = 0;
  for_each_row(with(count_label_rows_, micros(hour), view), [&](Columns row) {
    views = row.integer();
    rows = row.integer();
  });
  if (rows == 0 && views >= kViewsPerLabel * kLabelNamesPerHour) {
    execute(put_label_rows_, micros(hour), "", 0, 0);  // Stands for every label that has no row here.
    return false;
  }
  const bool has_room = rows < kRowsPerLabelAndHour;
  execute(put_label_rows_, micros(hour), view, has_room ? rows + 1 : rows, int{has_room});
  return has_room;
}

}  // namespace sandfleet
