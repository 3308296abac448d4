// What `doctor` and `doctor --backend` share.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "daemon/address.hpp"
#include "daemon/config/config.hpp"

namespace sandfleet {

// No configured template can clash with it, as their names have no spaces.
inline constexpr const char* kProbeTemplate = "doctor probe";

// The result of one run that `doctor` made.
struct TrialRun {
  std::string status;                 // Empty if the run was refused.
  std::array<std::string, 2> output;  // Indexed by OutputStream.
  std::string refusal;
  nlohmann::json result;

  // What went wrong. Nothing if the run ended with `wanted_status`.
  [[nodiscard]] std::optional<std::string> fault(std::string_view wanted_status = "ok") const;
};

[[nodiscard]] TrialRun try_run(const DaemonAddress& daemon, nlohmann::json request);

void report(std::string_view status, std::string_view what);

// Prints `what` as ok, or as failed with `fault`. Returns whether it was ok.
bool report_check(std::string_view what, const std::optional<std::string>& fault);

// The live check of one backend. Returns the exit code.
[[nodiscard]] int examine_backend(Config config, const std::string& backend);

}  // namespace sandfleet
