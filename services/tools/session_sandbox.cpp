#include "services/tools/session_sandbox.hpp"

#include <fmt/core.h>

#include <csignal>
#include <ranges>

#include "async/offload.hpp"
#include "core/base64.hpp"
#include "services/runs/output_capture.hpp"
#include "services/sandboxes/context.hpp"
#include "services/tools/session_keys.hpp"
#include "services/tools/truncation.hpp"

namespace sandfleet {
namespace {

constexpr const char* kNewSandbox = "This is a new sandbox, with nothing from earlier calls.";
constexpr const char* kRestored = "The sandbox has its files from earlier calls, but lost its processes and variables.";

using Json = nlohmann::json;

constexpr std::size_t kMostImageBytes = 5 * kMiB;  // For all of one call's images together.
constexpr std::size_t kMostImages = 16;

// Null if the call names no fork.
std::shared_ptr<LongLivedSandbox> named_fork(const SandboxService& sandboxes, const ToolCall& call) {
  if (!call.arguments->contains("fork")) return nullptr;
  const std::string id = call.arguments->at("fork");
  for (const auto& fork : sandboxes.find_by_key_prefix(call.caller.tenant, fork_prefix_of(call.session))) {
    if (fork->identity().id == id) return fork;
  }
  throw Refused(RefusalCode::not_found,
                fmt::format("fork: you have none with the id {:.100}. It may have expired", id));
}

bool has_lost_processes(const LongLivedSandbox& sandbox) { return sandbox.is_saved() && !sandbox.is_checkpointed(); }

// The notice that tells the agent what its sandbox has lost since the last call. Empty if it has lost nothing.
std::string notice_of_loss(const SandboxService& sandboxes, const ToolCall& call) {
  const std::string key = key_of_session(call.session);
  if (const auto sandbox = sandboxes.find_by_key(call.caller.tenant, key))
    return has_lost_processes(*sandbox) ? kRestored : "";
  const std::optional<Ending> earlier = sandboxes.ending_by_key(call.caller.tenant, key);
  return earlier ? fmt::format("{} The last one is gone: {}.", kNewSandbox, explain(*earlier)) : kNewSandbox;
}

const char* image_type_of(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG")) return "image/png";
  if (bytes.starts_with("\xff\xd8\xff")) return "image/jpeg";
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a")) return "image/gif";
  return bytes.starts_with("RIFF") && bytes.find("WEBP") == 8 ? "image/webp" : nullptr;
}

// Carries out one tool call in the session's sandbox, and collects its output and images. It lasts for that call.
class SessionCall final : public CellListener {
 public:
  SessionCall(LongLivedSandbox& sandbox, const Tool& tool, const ToolCall& call)
      : sandbox_(sandbox),
        tool_(tool),
        tenant_(call.caller.tenant),
        arguments_(*call.arguments),
        size_bytes_(static_cast<std::size_t>(call.size_bytes)),
        cancel_(call.cancel),
        capture_(tool.most_result_bytes, /*is_text=*/true) {}

  Task<ToolResult> carry_out() {
    if (tool_.name == "sandbox_exec") co_await execute();
    if (tool_.name == "sandbox_run_code") co_await run_cell();
    if (tool_.name == "sandbox_write_file") co_await write_file();
    if (tool_.name == "sandbox_read_file") co_await read_file();
    const auto endings = capture_.finish();
    for (std::size_t stream = 0; stream < endings.size(); ++stream) {
      std::string& output = result_.output.at(stream);
      const OutputCapture::Ending& ending = endings.at(stream);
      output = ending.dropped > 0 ? joined_at_gap(std::move(output), ending.tail) : std::move(output) + ending.tail;
      result_.is_truncated = result_.is_truncated || ending.dropped > 0;
    }
    co_return std::move(result_);
  }

 private:
  [[nodiscard]] std::string argument(const char* name) const { return arguments_.at(name); }

  void keep(OutputStream stream, std::string_view bytes) {
    result_.output.at(static_cast<std::size_t>(stream)) += capture_.add(stream, bytes);
  }

  bool keep_if_image(std::string_view bytes) {
    const char* type = image_type_of(bytes);
    if (type == nullptr) return false;
    image_bytes_ += bytes.size();
    const bool fits = image_bytes_ <= kMostImageBytes && result_.images.size() < kMostImages;
    if (fits) result_.images.push_back({type, to_base64(bytes)});
    result_.is_truncated = result_.is_truncated || !fits;
    return true;
  }

  Task<> execute() {
    CommandRequest request{.argv = {sandbox_.spec().shell, "-c", argument("command")}, .timeout = tool_.timeout};
    const std::shared_ptr<Command> command =
        co_await sandbox_.commands().start(std::move(request), std::string(), /*keeps_input_open=*/false, cancel_);
    Command::Reader reader(command, Command::Reader::From::what_is_kept);
    const std::stop_callback on_cancel(cancel_, [&command] {
      if (!command->end()) command->signal(SIGKILL);
    });
    while (const std::optional<Output> piece = co_await reader.next(cancel_)) keep(piece->stream, piece->bytes);
    const CommandEnd end = command->end().value_or(CommandEnd());
    result_.status = end.status;
    if (end.exit && end.status != RunStatus::timeout) result_.exit_code = end.exit->code;
  }

  Task<> run_cell() {
    const std::shared_ptr<Context> context = sandbox_.contexts().find(arguments_.value("language", "python"));
    CodeCell cell{.timeout = tool_.timeout};
    std::function<void()> copy = [&] { cell.code = argument("code"); };
    co_await offload(tenant_, size_bytes_, std::move(copy));
    const CellEnd end = co_await context->execute(std::move(cell), *this, cancel_);
    result_.status = end.status;
    if (!end.error) co_return;
    keep(OutputStream::err, end.error->traceback.empty() ? fmt::format("{}: {}", end.error->name, end.error->value)
                                                         : end.error->traceback);
  }

  [[nodiscard]] const std::string& tenant() const override { return tenant_; }
  void on_begin(int /*count*/) override {}

  // A session's sandbox has only four contexts, so the number of sandboxes already bounds the memory of their messages.
  Task<> make_room(std::size_t /*message_bytes*/) override { co_return; }

  Task<> on_output(Output output) override {
    keep(output.stream, output.bytes);
    co_return;
  }

  Task<> on_result(CellResult shown) override {
    std::function<void()> job = [&] { keep_result(std::move(shown)); };
    co_await offload(tenant_, shown.bytes, std::move(job));
  }

  void keep_result(CellResult shown) {
    for (const char* format : {"png", "jpeg"}) {
      const Json& encoded = shown.formats[format];
      if (encoded.is_string() && keep_if_image(from_base64(encoded).value_or(""))) return;
    }
    if (const Json& text = shown.formats["text"]; text.is_string())
      keep(OutputStream::out, text.get<std::string>() + "\n");
  }

  Task<> write_file() {
    const std::string path = sandbox_.absolute(argument("path"));
    const CallReservation reservation = co_await sandbox_.reserve_for_call(cancel_);
    const std::unique_ptr<Upload> upload = sandbox_.files()->upload(path, cancel_);
    std::string content;
    std::function<void()> copy = [&] { content = argument("content"); };
    co_await offload(tenant_, size_bytes_, std::move(copy));
    co_await upload->write(std::move(content));
    co_await upload->finish();
    keep(OutputStream::out, "Wrote " + path);
  }

  Task<> read_file() {
    const std::unique_ptr<Download> download = sandbox_.files()->download(sandbox_.absolute(argument("path")), cancel_);
    std::string content;
    bool is_whole = false;
    while (!is_whole && content.size() <= std::max<std::size_t>(kMostImageBytes, tool_.most_result_bytes)) {
      const std::string piece = co_await download->read();
      is_whole = piece.empty();
      content += piece;
    }
    bool is_image = false;
    std::function<void()> encode = [&] { is_image = keep_if_image(content); };
    co_await offload(tenant_, content.size(), std::move(encode));
    if (is_image) co_return;
    result_.is_truncated = std::ssize(content) > tool_.most_result_bytes;
    result_.output[0] = std::move(content);
  }

  LongLivedSandbox& sandbox_;
  const Tool& tool_;
  const std::string& tenant_;
  const Json& arguments_;
  std::size_t size_bytes_;  // The size of the request that the arguments came in.
  std::stop_token cancel_;
  OutputCapture capture_;
  std::size_t image_bytes_ = 0;
  ToolResult result_;
};

std::string describe(const KeptMemory& memory) {
  return memory.is_kept() ? "files, processes and variables" : "files, but no processes or variables";
}

// Carries out the tools that work on the sandbox as a whole, and returns their text.
Task<std::string> branch(SessionServices services, std::shared_ptr<LongLivedSandbox> sandbox, const Tool& tool,
                         const ToolCall& call, Duration time_to_live) {
  if (tool.name == "sandbox_snapshot") {
    const auto snapshot = co_await services.snapshots.take(sandbox, MemoryWish::if_possible, std::nullopt);
    services.one_call_sessions.note_snapshot(call, snapshot->record.id);
    co_return fmt::format("The snapshot {} has the sandbox's {}.", snapshot->record.id,
                          describe({snapshot->record.memory_bytes}));
  }
  if (tool.name == "sandbox_rollback") {
    SnapshotStart to{services.snapshots.find(call.arguments->at("snapshot"), call.caller)};
    co_await sandbox->roll_back(std::move(to), call.cancel);
    co_return fmt::format("The sandbox has the snapshot's {}.", describe(sandbox->restored()));
  }
  ForkRequest request{.count = call.arguments->value("count", 1), .key_prefix = fork_prefix_of(call.session)};
  const auto forks = co_await services.sandboxes.fork(sandbox, std::move(request), call.cancel);
  std::string text = fmt::format("These forks have the sandbox's {}:", describe(least_restored(forks)));
  for (const auto& fork : forks) {
    fork->set_time_to_live(time_to_live);
    text += "\n" + fork->identity().id;
  }
  co_return text;
}

// Sets `notice` to what the agent must be told of the sandbox's state.
Task<std::shared_ptr<LongLivedSandbox>> find_or_make_sandbox(SessionServices services, const Tool& tool,
                                                             const ToolCall& call, std::string& notice) {
  SandboxService& sandboxes = services.sandboxes;
  SandboxOptions options{.template_name = tool.template_name,
                         .payer = {call.caller.tenant, "workbench"},
                         .time_to_live = sandboxes.usual_time_to_live(),
                         .resumes_on_use = true,
                         .idempotency_key = key_of_session(call.session)};
  const SnapshotStart set_aside{services.one_call_sessions.find_set_aside(call.caller, call.session)};
  notice = notice_of_loss(sandboxes, call);
  if (!sandboxes.find_by_key(call.caller.tenant, options.idempotency_key))
    co_await services.one_call_sessions.make_room(call, tool.template_name);
  std::shared_ptr<LongLivedSandbox> sandbox = co_await sandboxes.create(std::move(options), call.cancel, set_aside);
  if (set_aside.snapshot) notice = sandbox->restored().is_kept() ? "" : kRestored;
  co_await services.one_call_sessions.discard_set_aside(call.caller, call.session);
  co_return sandbox;
}

}  // namespace

bool has_session_sandbox(SessionServices services, const Caller& caller, const std::string& session) {
  return services.sandboxes.find_by_key(caller.tenant, key_of_session(session)) ||
         services.one_call_sessions.find_set_aside(caller, session);
}

Task<> discard_session_sandbox(SessionServices services, Caller caller, std::string session) {
  const SandboxService& sandboxes = services.sandboxes;
  const auto forks = sandboxes.find_by_key_prefix(caller.tenant, fork_prefix_of(session));
  for (const auto& fork : forks) co_await fork->delete_for_client();
  const auto sandbox = sandboxes.find_by_key(caller.tenant, key_of_session(session));
  if (sandbox) co_await sandbox->delete_for_client();
  co_await services.one_call_sessions.discard_set_aside(caller, session);
}

Task<ToolResult> call_in_session_sandbox(SessionServices services, const Tool& tool, const ToolCall& call,
                                         Duration longest_idle) {
  const std::shared_ptr<void> under_way = services.one_call_sessions.begin_call(call);
  std::shared_ptr<LongLivedSandbox> sandbox = named_fork(services.sandboxes, call);
  if (tool.name == "sandbox_reset") {
    Task<> discarding =
        sandbox ? sandbox->delete_for_client() : discard_session_sandbox(services, call.caller, call.session);
    co_await std::move(discarding);
    co_return ToolResult{.output = {"The sandbox was discarded."}};
  }
  std::string notice = sandbox && has_lost_processes(*sandbox) ? kRestored : "";
  if (!sandbox) sandbox = co_await find_or_make_sandbox(services, tool, call, notice);
  const std::optional<WallTime> lost_before = sandbox->processes_lost();
  const LongLivedSandbox::InUse in_use = co_await sandbox->begin_use(call.cancel);
  if (sandbox->processes_lost() != lost_before) notice = kRestored;
  const Duration time_to_live = tool.timeout.value_or(Duration(0)) + longest_idle;
  sandbox->set_time_to_live(time_to_live);
  if (tool.name == "sandbox_snapshot" || tool.name == "sandbox_rollback" || tool.name == "sandbox_fork") {
    std::string text = co_await branch(services, sandbox, tool, call, time_to_live);
    co_return ToolResult{.output = {std::move(text)}, .notice = tool.name == "sandbox_rollback" ? "" : notice};
  }

  const DenialMark before = sandbox->denial_mark();
  SessionCall session_call(*sandbox, tool, call);
  ToolResult result;
  try {
    result = co_await session_call.carry_out();
  } catch (const Refused& refused) {
    Refusal refusal = sandbox->with_cause(refused.refusal());
    if (!notice.empty()) refusal.detail += ". " + notice;
    throw Refused(refusal);
  }
  result.denials = sandbox->denials(before);
  result.notice = notice;
  co_return result;
}

}  // namespace sandfleet
