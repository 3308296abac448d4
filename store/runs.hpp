#pragma once

#include <nlohmann/json_fwd.hpp>

#include "store/rows.hpp"

namespace sandfleet {

class LedgerSnapshot;

// Nothing if the id is unknown, as it is once the run's detail rows have been deleted.
[[nodiscard]] std::optional<RunRow> find_run(const LedgerSnapshot& ledger, const std::string& id);

// The message for an id that `find_run` did not find.
[[nodiscard]] std::string no_such_run(const std::string& id);

// The `count` runs that began last, newest first.
[[nodiscard]] std::vector<RunRow> latest_runs(const LedgerSnapshot& ledger, int count);

// A run as the API and the log show it.
[[nodiscard]] nlohmann::ordered_json run_json(const RunRow& run);

}  // namespace sandfleet
