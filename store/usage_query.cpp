#include "store/usage_query.hpp"

#include <stdexcept>

#include "store/detail.hpp"
#include "store/rollup_table.hpp"

namespace sandfleet {
namespace {

// The working state of one read_usage call.
class UsageReader {
 public:
  UsageReader(const SQLite::Database& database, const UsageQuery& query)
      : database_(database), query_(query), detail_(database), rollups_(database) {}

  UsageAnswer read(WallTime now) && {
    SQLite::Statement hours(database_, R"sql(
      SELECT start_us, end_us, has_detail,
             coalesce((SELECT is_whole FROM hour_labels WHERE hour_us = start_us AND view IN (?3, '')
                       ORDER BY view DESC LIMIT 1), 1)
      FROM hours WHERE end_us > ?1 AND start_us < ?2)sql");
    with(hours, micros(query_.range.start), micros(query_.range.end), label_view(query_.label.value_or(""), view()));
    for_each_row(hours, [this](Columns row) {
      const Period hour{row.time(), row.time()};
      const bool has_detail = row.integer() != 0;
      add_hour(hour, has_detail, /*lacks_labels=*/query_.label && row.integer() == 0);
    });

    SQLite::Statement not_rolled_up(database_, "SELECT id FROM to_roll_up");
    for_each_row(not_rolled_up, [&](Columns row) {
      const SandboxId id = row.integer();
      for (const SandboxDetail& sandbox : detail_.read(id, id, now)) add_sandbox(sandbox, query_.range);
    });

    take_labelled_from_the_rest();
    return std::move(answer_);
  }

 private:
  [[nodiscard]] const char* view() const { return query_.by_tenant || query_.by_tool ? kPayerView : kPoolView; }

  void add_hour(Period hour, bool has_detail, bool lacks_labels) {
    const bool is_cut = overlap(overlap(hour, query_.range), period_of(hour.start)) != hour;
    if (has_detail && (is_cut || lacks_labels)) {
      add_detail_of(hour);
      return;
    }
    answer_.has_uncut_hours |= is_cut;
    if (!query_.range.contains(hour.start)) return;
    answer_.lacks_labels |= lacks_labels;

    const WallTime period = period_of(hour.start).start;
    rollups_.read(hour.start, view(),
                  [&](UsageKey key) -> Usage& { return usage_of({period, std::move(key.account)}); });
    if (!query_.label) return;
    rollups_.read(hour.start, label_view(*query_.label, view()), [&](UsageKey key) -> Usage& {
      return usage_of({period, std::move(key.account), std::move(key.label)});
    });
  }

  void add_detail_of(Period hour) {
    SQLite::Statement blocks(database_, "SELECT block FROM hour_blocks WHERE hour_us = ?");
    for_each_row(with(blocks, micros(hour.start)), [&](Columns row) {
      for (const SandboxDetail& sandbox : detail_.read_block(row.integer())) {
        if (sandbox.is_rolled_up) add_sandbox(sandbox, overlap(hour, query_.range));
      }
    });
  }

  void add_sandbox(const SandboxDetail& sandbox, Period window) {
    for (const Piece& piece : split(sandbox, window, [this](WallTime time) { return period_of(time); })) {
      UsageKey key{piece.period, sandbox.pool};
      key.account.tenant = piece.payer->tenant;
      key.account.tool = piece.payer->tool;
      piece.add_to(usage_of(key));
      if (!query_.label || !piece.payer->labels.contains(*query_.label)) continue;
      key.label = piece.payer->labels.at(*query_.label);
      piece.add_to(usage_of(std::move(key)));
    }
  }

  // Until this is called, a key without a label holds all usage, labelled or not. Afterwards it holds only the
  // unlabelled.
  void take_labelled_from_the_rest() {
    for (const auto& [key, usage] : answer_.usage) {
      if (key.label) answer_.usage.at({key.period, key.account}).add(usage, -1);
    }
    std::erase_if(answer_.usage, [](const auto& entry) { return entry.second.is_empty(); });
  }

  Usage& usage_of(UsageKey key) {
    if (query_.only_tenant && key.account.tenant != *query_.only_tenant) return left_out_;
    if (!query_.by_tenant) key.account.tenant.clear();
    if (!query_.by_tool) key.account.tool.clear();
    Usage& usage = answer_.usage[std::move(key)];
    if (answer_.usage.size() > query_.most_keys) throw std::length_error("too many groups");
    return usage;
  }

  Period period_of(WallTime time) {
    if (!query_.unit) return kAllTime;
    if (!last_period_.contains(time)) last_period_ = query_.calendar.period_of(time, *query_.unit);
    return last_period_;
  }

  const SQLite::Database& database_;
  const UsageQuery& query_;
  DetailReader detail_;
  RollupTable rollups_;
  Period last_period_;
  UsageAnswer answer_;
  Usage left_out_;  // Takes the usage that `only_tenant` leaves out.
};

}  // namespace

UsageAnswer read_usage(const SQLite::Database& database, const UsageQuery& query, WallTime now) {
  return UsageReader(database, query).read(now);
}

}  // namespace sandfleet
