// What the two forms of `doctor` share.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "daemon/address.hpp"
#include "daemon/config/config.hpp"

namespace sandfleet {

inline constexpr const char* kProbeTemplate = "doctor probe";  // No config can have a space in a name.

struct TrialRun {
  std::string status;                 // Empty if it was refused.
  std::array<std::string, 2> output;  // Indexed by OutputStream.
  std::string refusal;
  nlohmann::json result;

  // Nothing if it ended as wanted.
  [[nodiscard]] std::optional<std::string> fault(std::string_view wanted_status = "ok") const;
};

[[nodiscard]] TrialRun try_run(const DaemonAddress& daemon, nlohmann::json request);

void report(std::string_view verdict, std::string_view what);

// Reports `what` as ok, or as failed for that fault. Returns whether it was ok.
bool judge(std::string_view what, const std::optional<std::string>& fault);

// The live check of one backend. Returns the exit code.
[[nodiscard]] int examine_backend(Config config, const std::string& backend);

}  // namespace sandfleet
