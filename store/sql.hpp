// Helpers for SQLite statements. Nothing outside the store includes this.
#pragma once

#include <SQLiteCpp/SQLiteCpp.h>
#include <SQLiteCpp/VariadicBind.h>

#include <string>

#include "core/time.hpp"

namespace sandfleet {

inline constexpr int kBusyTimeoutMs = 1000;

[[nodiscard]] inline std::int64_t micros(WallTime time) { return time.time_since_epoch().count(); }

// Readies a statement to be stepped through with these parameters.
template <typename... Values>
SQLite::Statement& with(SQLite::Statement& statement, const Values&... values) {
  statement.tryReset();  // Ignore the error, which would only repeat that of the last execution.
  if constexpr (sizeof...(values) > 0) SQLite::bind(statement, values...);
  return statement;
}

template <typename... Values>
void execute(SQLite::Statement& statement, const Values&... values) {
  with(statement, values...).exec();
}

// Takes the columns of a statement's current row from left to right. Null reads as 0 or as empty text.
class Columns {
 public:
  explicit Columns(SQLite::Statement& statement) : statement_(statement) {}

  std::int64_t integer() { return next().getInt64(); }
  double real() { return next().getDouble(); }
  std::string text() { return next().getString(); }
  Duration duration() { return Duration(integer()); }
  WallTime time() { return WallTime(duration()); }

 private:
  SQLite::Column next() { return statement_.getColumn(index_++); }

  SQLite::Statement& statement_;
  int index_ = 0;
};

// Calls `visit` with each row. If that throws, the statement is reset: left on a row, it would keep its snapshot, and
// the write-ahead log could not be reused.
template <typename Visit>
void for_each_row(SQLite::Statement& statement, Visit visit) {
  try {
    while (statement.executeStep()) visit(Columns(statement));
  } catch (...) {
    statement.tryReset();
    throw;
  }
}

}  // namespace sandfleet
