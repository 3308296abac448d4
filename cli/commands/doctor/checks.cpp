#include "cli/commands/doctor/checks.hpp"

#include <fmt/core.h>

#include "cli/client/daemon_client.hpp"

namespace sandfleet {

std::optional<std::string> TrialRun::fault(std::string_view wanted_status) const {
  if (status == wanted_status) return std::nullopt;
  return status.empty() ? refusal : fmt::format("the run ended as {}. {}{}", status, output[0], output[1]);
}

TrialRun try_run(const DaemonAddress& daemon, nlohmann::json request) {
  TrialRun run;
  const auto keep = [&run](OutputStream stream, std::string_view bytes) {
    run.output.at(static_cast<std::size_t>(stream)) += bytes;
  };
  try {
    run.result = stream_call(daemon, "/v1/runs", std::move(request), {keep});
    run.status = run.result.at("status");
  } catch (const std::exception& error) {
    run.refusal = error.what();
  }
  return run;
}

void report(std::string_view status, std::string_view what) {
  fmt::print("{:<6}{}\n", status, what);
  std::fflush(stdout);
}

bool report_check(std::string_view what, const std::optional<std::string>& fault) {
  report(fault ? "FAIL" : "ok", fault ? fmt::format("{}: {}", what, *fault) : what);
  return !fault;
}

}  // namespace sandfleet
