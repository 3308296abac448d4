#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <array>
#include <csignal>

#include "cli/commands/commands.hpp"
#include "os/log_format.hpp"

int main(int argc, char** argv) try {
  using namespace sandfleet;
  constexpr auto kCommands = std::to_array<CommandEntry>({
      {"serve", "Run the daemon", declare_serve},
      {"worker", "Run the process that owns this machine's sandboxes. `serve` starts one if there is none",
       declare_worker},
      // The other exit codes of `run` and `shell` are the program's own.
      {"run", "Run a program in a sandbox and stream its output", declare_run, kExitOurFailure},
      {"shell", "Open a terminal in a sandbox", declare_shell, kExitOurFailure},
      {"sandbox", "List, show, pause, resume or delete long-lived sandboxes", declare_sandbox},
      {"template", "Build a template from your dependencies or a container's files", declare_template},
      {"mcp", "Offer the tools to an MCP client on standard input and output", declare_mcp},
      {"keys", "Create, list or revoke the tenants' API keys", declare_keys},
      {"status", "Show a daemon's pools and spend", declare_status},
      {"doctor", "Check this host by making real sandboxes", declare_doctor},
      {"bench", "Load a daemon and report its latency", declare_bench},
      {"report", "Show what was spent, from one or several ledgers", declare_report},
      {"plan", "Work out whether hosts or the cloud are cheaper, and how many hosts", declare_plan},
      {"simulate", "Replay a trace through the pools' sizing, beside fixed pools", declare_simulate},
      {"adjust", "Correct the ledger by a dated amount", declare_adjust},
      {"backup", "Copy a ledger, also while its daemon runs", declare_backup},
      {"new-ledger", "Start afresh in a data folder whose ledger is lost", declare_new_ledger},
      {"pod-init", "Bring the guest into a pod, as its init container", declare_pod_init},
      {"image-job", "Make an image for a tenant. The worker runs this", declare_image_job},
  });

  std::signal(SIGPIPE, SIG_IGN);
  spdlog::set_default_logger(spdlog::stderr_color_mt("sandfleet"));
  use_log_format(LogFormat::text);
  return run_command_line(argc, argv, kCommands);
} catch (...) {
  return sandfleet::kExitOurFailure;  // Not even standard error works.
}
