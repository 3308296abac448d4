#pragma once

#include <nlohmann/json_fwd.hpp>

#include "store/rows.hpp"

namespace sandfleet {

class LedgerSnapshot;

// Nothing once its detail is past the retention.
[[nodiscard]] std::optional<RunRow> find_run(const LedgerSnapshot& ledger, const std::string& id);

[[nodiscard]] std::string no_such_run(const std::string& id);

// Those that began last, newest first.
[[nodiscard]] std::vector<RunRow> latest_runs(const LedgerSnapshot& ledger, int count);

// As the API and the log give it.
[[nodiscard]] nlohmann::ordered_json run_json(const RunRow& run);

}  // namespace sandfleet
