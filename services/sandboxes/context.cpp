#include "services/sandboxes/context.hpp"

#include <fmt/core.h>

#include <array>
#include <boost/algorithm/string/predicate.hpp>
#include <csignal>

#include "core/at_exit.hpp"
#include "core/start_variables.hpp"
#include "guest/layout.hpp"
#include "os/random.hpp"
#include "services/sandboxes/context_execution.hpp"
#include "services/sandboxes/kernel_messages.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"
#include "services/sandboxes/process_notes.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostWaitingCells = 256;

// A cell's interpreter outlives it, and so cannot be started with its variables.
void refuse_overlooked_variables(Language language, const Environment& of_cell, const Environment& of_sandbox,
                                 const Environment& of_template) {
  if (language != Language::python && !runs_in_node(language)) return;
  const Runtime runtime = language == Language::python ? Runtime::python : Runtime::node;
  for (const auto& [name, value] : of_cell) {
    const Environment& at_start = of_sandbox.contains(name) ? of_sandbox : of_template;
    const bool is_set_already = at_start.contains(name) && at_start.at(name) == value;
    if (is_set_already || !needs_fresh_start(runtime, {}, name, value)) continue;
    throw Refused(RefusalCode::invalid_field,
                  fmt::format("env.{}: is read only when the interpreter starts, so give it to the sandbox", name));
  }
}

// Drops the output of a cell whose client went with an earlier daemon.
class AbsentClient final : public CellListener {
 public:
  explicit AbsentClient(std::string tenant) : tenant_(std::move(tenant)) {}

  [[nodiscard]] const std::string& tenant() const override { return tenant_; }
  void on_begin(int /*count*/) override {}
  Task<> make_room(std::size_t /*message_bytes*/) override { co_return; }
  Task<> on_output(Output /*output*/) override { co_return; }
  Task<> on_result(CellResult /*result*/) override { co_return; }

 private:
  std::string tenant_;
};

}  // namespace

Language language_named(std::string_view name) {
  if (boost::iequals(name, "python")) return Language::python;
  if (boost::iequals(name, "javascript") || boost::iequals(name, "js")) return Language::javascript;
  if (boost::iequals(name, "typescript") || boost::iequals(name, "ts")) return Language::typescript;
  if (boost::iequals(name, "bash")) return Language::bash;
  if (boost::iequals(name, "r")) return Language::r;
  if (boost::iequals(name, "java")) return Language::java;
  throw Refused(RefusalCode::unsupported,
                fmt::format("language: {} is not supported; there are: python, javascript, typescript, bash, r, java",
                            name.substr(0, 100)));
}

std::string_view name_of(Language language) {
  constexpr auto kNames = std::to_array<std::string_view>({"python", "javascript", "typescript", "bash", "r", "java"});
  return kNames.at(static_cast<std::size_t>(language));
}

const std::string& Context::folder() const { return folder_.empty() ? sandbox_.spec().work_folder : folder_; }

ProcessSpec Context::kernel_spec() const {
  const Template& spec = sandbox_.spec();
  ProcessSpec kernel{.env = sandbox_.options().env, .command = CommandSetting{folder()}};
  if (language_ == Language::bash) {
    kernel.argv = {"bash", sandbox_.payload_path(layout::kBashKernel)};
    return kernel;
  }
  if (language_ == Language::r) {
    kernel.argv = {"sh", "-c", R"(exec Rscript "$0" 3<&0 </dev/null)", sandbox_.payload_path(layout::kRKernel)};
    return kernel;
  }
  if (language_ == Language::java) {
    // A Java without jshell is only a runtime, which cannot compile.
    kernel.argv = {"sh",
                   "-c",
                   R"(command -v jshell >/dev/null || exit 127; exec java "$@")",
                   "sh",
                   "-XX:+UseSerialGC",
                   "-Dfile.encoding=UTF-8",
                   "--add-opens=java.base/java.lang=ALL-UNNAMED",
                   "--add-opens=java.base/java.util=ALL-UNNAMED",
                   sandbox_.payload_path(layout::kJavaKernel)};
    return kernel;
  }
  if (runs_in_node(language_)) {
    // Node cannot move its own descriptors out of the cells' way.
    kernel.argv = {"sh",
                   "-c",
                   R"(exec "$@" 3<&0 4>&1 </dev/null >&2)",
                   "sh",
                   spec.runtime == Runtime::node ? spec.command.front() : "node",
                   fmt::format("--max-old-space-size={}", sandbox_.limits().memory_bytes / kMiB),
                   "--no-force-async-hooks-checks",  // An interrupt may end a callback, which Node would abort for.
                   sandbox_.payload_path(layout::kNodeKernel),
                   std::string(name_of(language_))};
    return kernel;
  }
  const bool is_python = spec.runtime == Runtime::python;
  kernel.argv = {is_python ? spec.command.front() : "python3", sandbox_.payload_path(layout::kPythonKernel)};
  kernel.is_template_command =
      is_python && folder() == spec.work_folder && first_needing_fresh_start(spec, sandbox_.options().env).empty();
  kernel.env.emplace("SANDFLEET_KERNEL", "1");
  return kernel;
}

Task<CellEnd> Context::execute(CodeCell cell, CellListener& listener, std::stop_token stop) {
  refuse_overlooked_variables(language_, cell.env, sandbox_.options().env, sandbox_.spec().env);
  if ((language_ == Language::bash || language_ == Language::r) && cell.code.find('\0') != std::string::npos)
    throw Refused(RefusalCode::invalid_field,
                  fmt::format("code: {} cannot run code that contains NUL", name_of(language_)));
  if (queue_.size() > kMostWaitingCells) {
    throw Refused(RefusalCode::limit_reached, fmt::format("{} cells are waiting for this context", kMostWaitingCells));
  }
  const AtExit leave([this, place = queue_.insert(queue_.end(), &cell)] {
    queue_.erase(place);
    moved_.notify();
  });
  const std::stop_callback on_stop(stop, [&] {
    if (queue_.front() == &cell) interrupt();
    moved_.notify();
  });
  while (queue_.front() != &cell && !stop.stop_requested()) co_await moved_.wait();
  throw_if_cancelled(stop);
  if (unreported_loss_) co_return *std::exchange(unreported_loss_, std::nullopt);

  const CallReservation reservation = co_await sandbox_.reserve_for_call(stop);
  if (is_abandoned_) throw Refused(RefusalCode::sandbox_lost, "the sandbox has ended");
  if (!kernel_) kernel_ = std::make_shared<Kernel>(sandbox_.start_process(kernel_spec()), id_, language_);
  const Duration most = sandbox_.spec().limits.timeout;
  const Duration time = std::min(most, cell.timeout.value_or(most));
  Execution execution(sandbox_, language_, kernel_, listener);
  Task<CellEnd> work = execution.run(std::move(cell), sandbox_.program_age() + time);
  co_return co_await supervise(execution, std::move(work), time);
}

Task<CellEnd> Context::supervise(Execution& execution, Task<CellEnd> work, std::optional<Duration> time) {
  bool is_kernel_usable = false;
  const AtExit settle([this, &is_kernel_usable, used = kernel_] {
    running_ = nullptr;
    used->is_in_cell = false;
    used->changed.notify();
    if (kernel_ == used && (!is_kernel_usable || !used->why_killed.empty())) restart();
  });
  running_ = &execution;
  TimeLimit limit;
  if (time) {
    limit = limit_time(*kernel_->process, sandbox_.program_clock(), *time,
                       [&execution] { execution.interrupt(RunStatus::timeout); });
  }
  CellEnd end = co_await std::move(work);
  is_kernel_usable = !end.has_lost_context;
  co_return end;
}

void Context::adopt(std::shared_ptr<Context> self, const KernelNote& note, std::unique_ptr<Process> process,
                    bool reseeds) {
  if (self->kernel_ || note.cells == 0) return process->signal(SIGKILL);
  self->kernel_ = std::make_shared<Kernel>(std::move(process), self->id_, self->language_);
  self->kernel_->cells = note.cells;
  self->queue_.push_front(nullptr);
  std::string sync = random_hex(16);
  self->kernel_->process->write_input(sync_request(self->language_, sync, reseeds));
  LongLivedSandbox& sandbox = self->sandbox_;
  spawn(sandbox.executor(), await_adopted_cell(std::move(self), sandbox.mark_in_use(), note.deadline, std::move(sync)));
}

Task<> Context::await_adopted_cell(std::shared_ptr<Context> self, std::shared_ptr<LongLivedSandbox> sandbox,
                                   std::optional<Duration> deadline, std::string sync) {
  const AtExit leave([&self] {
    self->queue_.pop_front();
    self->moved_.notify();
  });
  if (!self->kernel_) co_return;
  AbsentClient nobody(sandbox->options().payer.tenant);
  Execution execution(*sandbox, self->language_, self->kernel_, nobody);
  std::optional<Duration> time;
  if (deadline) time = std::max(Duration(0), *deadline - sandbox->program_age());
  try {
    CellEnd end = co_await self->supervise(execution, execution.await_sync(std::move(sync)), time);
    if (end.has_lost_context) self->unreported_loss_ = std::move(end);
  } catch (const Refused&) {
    co_return;  // The sandbox is lost, which the next call learns for itself.
  }
}

void Context::interrupt() {
  if (running_ != nullptr) running_->interrupt(RunStatus::cancelled);
}

void Context::abandon() {
  is_abandoned_ = true;
  restart();
}

void Context::restart() {
  unreported_loss_.reset();
  if (kernel_) std::exchange(kernel_, nullptr)->kill("it was restarted");
}

}  // namespace sandfleet
