#include "services/runs/run_service.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "backends/paced_input.hpp"
#include "backends/time_limit.hpp"
#include "core/start_variables.hpp"
#include "os/error.hpp"
#include "os/log.hpp"
#include "os/random.hpp"
#include "scheduler/scheduler.hpp"
#include "services/runs/output_capture.hpp"
#include "store/runs.hpp"

namespace sandfleet {
namespace {

// A sandbox can die unnoticed just before it is handed out, and the run then tries another. A whole pool may have died
// at once, so only sandboxes that were started for this run count against the limit.
constexpr int kMostColdAttempts = 3;
constexpr Duration kLongestSearch = std::chrono::seconds(30);
constexpr int kKilled = 128 + 9;
// The time for reading output files. It is separate from the program's time, which may be used up. Without it a hostile
// sandbox could stall the reading for ever.
constexpr Duration kOutputFilesTime = std::chrono::seconds(30);

// The warm interpreter would overlook some variables. With one of those, the program gets an interpreter of its own.
OrRefusal<void> choose_interpreter(const Template& spec, ProcessSpec& program) {
  const std::string_view variable = first_needing_fresh_start(spec, program.env);
  program.argv = spec.command;
  program.is_template_command = variable.empty();
  if (variable.empty()) return {};
  if (std::ranges::count(spec.preload, "sandfleet_browser") > 0) {
    return refuse(RefusalCode::invalid_field,
                  fmt::format("env.{}: is read only when the browser starts, so it belongs in the template", variable));
  }
  // Node cannot see its cgroup, and would size its heap for the whole host.
  if (spec.runtime == Runtime::node)
    program.argv.insert(program.argv.begin() + 1,
                        fmt::format("--max-old-space-size={}", spec.limits.memory_bytes / kMiB));
  return {};
}

// Checks the request against the template, and completes `program` from it. Unless the request has a command of its
// own, the last of the program's files is the code.
OrRefusal<void> fit_to(const Template& spec, const RunRequest& request, ProcessSpec& program) {
  if (auto allowed = check_timeout(spec, request.timeout); !allowed) return allowed;
  if (!request.command.empty()) return {};
  for (std::size_t index = 0; index + 1 < program.files.size(); ++index) {
    if (program.files[index].path != spec.main_file) continue;
    return refuse(RefusalCode::invalid_field,
                  fmt::format("files[{}].path: {} is where `code` is saved", index, spec.main_file));
  }
  program.files.back().path = spec.main_file;
  return choose_interpreter(spec, program);
}

Refusal describe(const FilesRejected& rejected, const Template& spec) {
  Refusal refusal{RefusalCode::files_rejected, "files: cannot write " + rejected.cause};
  if (rejected.cause.ends_with(describe_errno(ENOSPC))) {
    refusal.detail += fmt::format(" (template {} has a disk_mib of {} and a max_files of {})", spec.name,
                                  spec.limits.disk_bytes / kMiB, spec.limits.files);
  }
  return refusal;
}

// One try at running the program in one sandbox.
class Execution {
 public:
  Execution(Sandbox& sandbox, const Template& spec, const RunRequest& request, const OutputSink& sink)
      : sandbox_(sandbox), request_(request), sink_(sink), capture_(spec.limits.output_bytes, request.is_output_text) {}

  void interrupt(RunStatus why) {
    if (!interruption_) interruption_ = why;
    sandbox_.kill();
  }

  // Returns the event that ended the program. The process borrows `program`'s files until then.
  Task<ProcessEvent> run(const ProcessSpec& program, Clock& clock, Duration time) {
    const std::unique_ptr<Process> process = sandbox_.start(program);
    const TimeLimit limit = limit_time(*process, clock, time, [this] { interrupt(RunStatus::timeout); });
    co_await write_input_in_turns(*process, request_.input);
    process->close_input();
    for (;;) {
      ProcessEvent event = co_await process->next_event();
      const auto* output = std::get_if<Output>(&event);
      if (output == nullptr) co_return event;
      pass_on(output->stream, capture_.add(output->stream, output->bytes));
    }
  }

  [[nodiscard]] bool never_began(const ProcessEvent& end) const {
    const auto* lost = std::get_if<SandboxLost>(&end);
    return lost != nullptr && !lost->may_have_started && !interruption_;
  }

  Task<RunResult> conclude(std::optional<int> exit_code) {
    RunResult result{.exit_code = exit_code};
    if (exit_code == 0) {
      result.status = RunStatus::ok;
    } else if (!exit_code && interruption_) {
      result.status = *interruption_;
    } else if (co_await sandbox_.out_of_memory_kills(exit_code.value_or(kKilled) == kKilled) > 0) {
      result.status = RunStatus::out_of_memory;
    } else if (exit_code) {
      result.status = RunStatus::error;
    }

    auto endings = capture_.finish();
    for (const OutputStream stream : {OutputStream::out, OutputStream::err}) {
      auto& [offset, dropped, tail] = endings[static_cast<std::size_t>(stream)];
      result.gaps[static_cast<std::size_t>(stream)] = {offset, dropped};
      pass_on(stream, std::move(tail));
    }

    std::size_t room = kMaxOutputFileBytes;
    for (const std::string& path : request_.output_files) {
      auto content = co_await sandbox_.read_file(path, room);
      if (content) room -= content->size();
      result.files.push_back({path, std::move(content)});
    }
    co_return result;
  }

 private:
  void pass_on(OutputStream stream, std::string bytes) {
    if (!bytes.empty()) sink_(stream, std::move(bytes));
  }

  Sandbox& sandbox_;
  const RunRequest& request_;
  const OutputSink& sink_;
  OutputCapture capture_;
  std::optional<RunStatus> interruption_;
};

}  // namespace

OrRefusal<void> check_timeout(const Template& spec, std::optional<Duration> timeout) {
  if (timeout <= spec.limits.timeout) return {};
  return refuse(RefusalCode::invalid_field,
                fmt::format("timeout_s: the limit of template {} is {} s", spec.name, to_seconds(spec.limits.timeout)));
}

std::string RunService::new_id() const {
  return fmt::format("run_{:012x}{}", clock_.wall_time().time_since_epoch().count() / 1000, random_hex(16));
}

Task<OrRefusal<RunResult>> RunService::run(RunRequest request, OutputSink sink, std::stop_token cancel) {
  if (request.id.empty()) request.id = new_id();
  SandboxId used = 0;
  OrRefusal<RunResult> result = co_await try_sandboxes(request, sink, std::move(cancel), used);
  if (result) co_return co_await record(std::move(*result), used, request);
  if (used != 0 && !request.key.hash.empty()) std::ignore = co_await write_key(request, std::string());
  co_return result;
}

Task<OrRefusal<void>> RunService::write_key(const RunRequest& request, std::string run_id) {
  ledger_.add(RunKeyRow{request.key, std::move(run_id), clock_.wall_time()});
  const auto committed = co_await ledger_.commit();
  if (committed) co_return OrRefusal<void>();
  co_return tl::make_unexpected(ledger_refusal(committed.error()));
}

// Tries one sandbox after another until the program starts in one, and sets `used` to the last. A refusal from here
// means that no code ran.
Task<OrRefusal<RunResult>> RunService::try_sandboxes(RunRequest& request, const OutputSink& sink,
                                                     std::stop_token cancel, SandboxId& used) {
  ProcessSpec program{request.command, std::move(request.env), std::move(request.files), request.command.empty()};
  if (program.is_template_command) program.files.push_back({"", std::move(request.code)});
  const auto found = scheduler_.find_template(request.template_name);
  if (!found) co_return tl::make_unexpected(found.error());
  if (auto fits = fit_to(**found, request, program); !fits) co_return tl::make_unexpected(std::move(fits.error()));

  const LeaseRequest wanted{request.template_name,      request.payer, request.size_bytes, request.longest_wait,
                            request.is_template_waived, request.id,    request.mask};
  const Instant arrived = clock_.now();

  for (int cold_attempts = 0; cold_attempts < kMostColdAttempts && clock_.now() - arrived < kLongestSearch;) {
    OrRefusal<Lease> lease = co_await scheduler_.acquire(wanted, cancel);
    if (!lease) co_return tl::make_unexpected(std::move(lease.error()));
    const Duration wait = clock_.now() - arrived;
    // The template may have been reloaded during the wait.
    const Template& spec = lease->spec();
    if (auto fits = fit_to(spec, request, program); !fits) co_return tl::make_unexpected(std::move(fits.error()));
    if (std::exchange(used, lease->id()) == 0 && !request.key.hash.empty()) {
      const OrRefusal<void> claimed = co_await write_key(request, request.id);
      if (!claimed) co_return tl::make_unexpected(claimed.error());
    }

    Execution execution(lease->sandbox(), spec, request, sink);
    RunResult result;
    {
      const std::stop_callback on_cancel(cancel, [&execution] { execution.interrupt(RunStatus::cancelled); });

      const ProcessEvent end =
          co_await execution.run(program, lease->program_clock(), request.timeout.value_or(spec.limits.timeout));
      if (const auto* rejected = std::get_if<FilesRejected>(&end)) {
        co_return tl::make_unexpected(describe(*rejected, spec));
      }
      cold_attempts += lease->was_warm() ? 0 : 1;
      if (execution.never_began(end)) continue;
      std::optional<int> exit_code;
      if (const auto* exited = std::get_if<Exited>(&end)) exit_code = exited->code;
      const auto deadline = clock_.after(kOutputFilesTime, [&lease] { lease->sandbox().kill(); });
      result = co_await execution.conclude(exit_code);
    }
    const Meter::Charge charge = lease->end();
    result.backend = spec.backend;
    result.denials = lease->denials();
    result.placement = lease->placement();
    result.warm = lease->was_warm();
    result.wait = wait;
    result.run = charge.time;
    result.cost_usd = charge.usd;
    co_return result;
  }
  co_return refuse(RefusalCode::start_failed, "each sandbox was lost before the code could start in it", 1);
}

Task<OrRefusal<RunResult>> RunService::record(RunResult result, SandboxId sandbox, const RunRequest& request) {
  const WallTime now = clock_.wall_time();
  result.id = request.id;
  RunRow row{
      result.id,   sandbox, request.template_name, result.backend, request.payer,   result.status,    result.exit_code,
      result.warm, now,     result.wait,           result.run,     result.cost_usd, result.placement, request.key.hash};
  const bool is_lost = result.status == RunStatus::sandbox_lost;
  if (is_lost || logs_each_) log_event(is_lost ? spdlog::level::warn : spdlog::level::info, "run", run_json(row));
  ledger_.add(std::move(row));
  if (const auto committed = co_await ledger_.commit(); !committed) {
    co_return refuse(
        RefusalCode::ledger_unavailable,
        fmt::format("the code ran as {}, but the ledger cannot be written: {}", result.id, committed.error()), 1);
  }
  co_return result;
}

}  // namespace sandfleet
