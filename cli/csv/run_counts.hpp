// Traces whose rows each stand for several runs, such as a dashboard's export of the runs in each hour.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "cli/csv/sheet.hpp"
#include "core/trace.hpp"

namespace sandfleet::csv {

struct CountedRuns {
  Trace::Arrival run;
  std::uint32_t count = 0;
};

// The whole number in the sheet's current row. Throws Fault.
[[nodiscard]] std::uint32_t count_in(Sheet& sheet, std::size_t column);

// The step between the rows' times if they lie on a regular grid, in which gaps are allowed. Otherwise zero: each row
// is then a batch that arrived at one instant. `rows` are in order of time.
[[nodiscard]] Duration counting_interval(const std::vector<CountedRuns>& rows);

// One arrival for each run, in order of time. A row's runs fall at random within the interval that starts at its time,
// because evenly spaced runs would never queue. The same rows always give the same arrivals.
[[nodiscard]] std::vector<Trace::Arrival> spread_runs(const std::vector<CountedRuns>& rows, Duration interval);

// A minute or an hour, if the runs' times seem to be rounded to that. They do if all times are whole steps, some runs
// share a time, and some are one step apart, which rules out batches every quarter of an hour. Otherwise zero. `runs`
// are in order of time.
[[nodiscard]] Duration rounding_step(const std::vector<Trace::Arrival>& runs);

// Moves each run to a random time within the interval that starts at its own time, and sorts the runs again.
void spread_within(std::vector<Trace::Arrival>& runs, Duration interval);

}  // namespace sandfleet::csv
