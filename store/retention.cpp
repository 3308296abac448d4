#include "store/retention.hpp"

namespace sandfleet {

Retention::Retention(const SQLite::Database& database)
    : detail_(database),
      oldest_block_(database, R"sql(
        SELECT start_us, end_us, block FROM hour_blocks CROSS JOIN hours ON start_us = hour_us
        ORDER BY hour_us, block LIMIT 1)sql"),
      delete_block_(database, "DELETE FROM hour_blocks WHERE hour_us = ? AND block = ?"),
      mark_hour_(database, "UPDATE hours SET has_detail = 0 WHERE start_us = ? AND has_detail"),
      note_deleted_(database, "UPDATE installation SET highest_deleted_id = ?1 WHERE highest_deleted_id < ?1"),
      deletions_{SQLite::Statement(database, "DELETE FROM runs WHERE sandbox_id = ?"),
                 SQLite::Statement(database, "DELETE FROM intervals WHERE sandbox_id = ?"),
                 SQLite::Statement(database, "DELETE FROM sandboxes WHERE id = ?")} {}

bool Retention::step(WallTime limit) {
  Period hour = kAllTime;
  std::int64_t block = 0;
  for_each_row(with(oldest_block_), [&](Columns row) {
    hour = {row.time(), row.time()};
    block = row.integer();
  });
  if (hour.end > limit) return false;

  execute(mark_hour_, micros(hour.start));
  execute(delete_block_, micros(hour.start), block);
  for (const SandboxDetail& sandbox : detail_.read_block(block)) {
    // A sandbox is deleted with the last of its hours. Hours are taken in order, so by then all of them are marked as
    // having no detail.
    if (!sandbox.is_rolled_up || sandbox.latest >= hour.end) continue;
    for (SQLite::Statement& deletion : deletions_) execute(deletion, sandbox.id);
    execute(note_deleted_, sandbox.id);
  }
  return true;
}

}  // namespace sandfleet
