// The commands, which main.cpp lists. Each function declares its command's flags, and returns the action that runs it.
#pragma once

#include "cli/flags/command_line.hpp"

namespace sandfleet {

// The exit code with which `run` and `shell` report a failure of sandfleet, as their other codes are the program's.
inline constexpr int kExitOurFailure = 125;

Action declare_serve(Flags& flags);
Action declare_worker(Flags& flags);
Action declare_run(Flags& flags);
Action declare_shell(Flags& flags);
Action declare_sandbox(Flags& flags);
Action declare_template(Flags& flags);
Action declare_keys(Flags& flags);
Action declare_mcp(Flags& flags);
Action declare_status(Flags& flags);
Action declare_doctor(Flags& flags);
Action declare_bench(Flags& flags);
Action declare_report(Flags& flags);
Action declare_plan(Flags& flags);
Action declare_simulate(Flags& flags);
Action declare_adjust(Flags& flags);
Action declare_backup(Flags& flags);
Action declare_new_ledger(Flags& flags);
Action declare_pod_init(Flags& flags);
Action declare_image_job(Flags& flags);

}  // namespace sandfleet
