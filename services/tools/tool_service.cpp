#include "services/tools/tool_service.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "async/offload.hpp"
#include "core/at_exit.hpp"
#include "core/verbatim_json.hpp"
#include "scheduler/scheduler.hpp"
#include "services/tools/direct.hpp"
#include "services/tools/sandboxed.hpp"
#include "services/tools/schema.hpp"
#include "services/tools/session_sandbox.hpp"
#include "services/tools/truncation.hpp"

namespace sandfleet {
namespace {

void check_result(const Tool& tool, ToolResult& result) {
  auto& [output, errors] = result.output;
  const auto most = static_cast<std::size_t>(tool.most_result_bytes);
  result.is_truncated |= truncate_to(errors, std::max(most / 2, most - std::min(most, output.size())));
  const bool is_output_cut = truncate_to(output, most - errors.size());
  result.is_truncated |= is_output_cut;
  if (!tool.is_result_json || result.status != RunStatus::ok) return;
  // The caller's JSON parser may not accept a byte order mark.
  if (output.starts_with("\xef\xbb\xbf")) output.erase(0, 3);
  if (!is_output_cut && is_json(output)) return;
  throw Refused(RefusalCode::invalid_result,
                result.is_truncated
                    ? fmt::format("the result of {} is JSON of more than its {} bytes: ask for less", tool.name, most)
                    : fmt::format("the result of {} is not the JSON that it should be", tool.name));
}

}  // namespace

ToolService::ToolService(const Executor& executor, Wiring wiring, const ToolSettings& settings)
    : with_(wiring),
      one_call_sessions_(
          std::make_unique<OneCallSessions>(wiring.clock, wiring.scheduler, wiring.sandboxes, wiring.snapshots)),
      http_(executor, wiring.clock) {
  reload(settings);
}

ToolService::~ToolService() = default;

void ToolService::adopt_sessions() { one_call_sessions_->adopt(); }

SessionServices ToolService::session_services() const {
  return {with_.sandboxes, with_.snapshots, *one_call_sessions_};
}

void ToolService::reload(const ToolSettings& settings) {
  tools_.clear();
  for (const Tool& tool : settings.tools) tools_.push_back(std::make_shared<const Tool>(tool));
  session_idle_ = settings.session_idle;
  one_call_sessions_->set_most_running(settings.one_call_sandboxes);
}

// A tenant whose `tools` list names a tool may use that tool's template through it, as long as the tool runs none of
// the caller's code.
bool ToolService::is_named_for(const Caller& caller, const Tool& tool) const {
  const auto& named = with_.scheduler.tenants().limits_of(caller.tenant).tools;
  return named && std::ranges::count(*named, tool.name) > 0 && !tool.has_effect(kExecutesCode);
}

bool ToolService::is_permitted(const Caller& caller, const Tool& tool) const {
  const Tenants& tenants = with_.scheduler.tenants();
  const auto& named = tenants.limits_of(caller.tenant).tools;
  if (named && std::ranges::count(*named, tool.name) == 0) return false;
  return tool.is_blocked || tool.is_direct() || is_named_for(caller, tool) ||
         tenants.check_template(caller.tenant, tool.template_name);
}

std::vector<std::shared_ptr<const Tool>> ToolService::tools_for(const Caller& caller, bool has_session) const {
  std::vector<std::shared_ptr<const Tool>> known;
  std::ranges::copy_if(tools_, std::back_inserter(known), [&](const auto& tool) {
    return (has_session || !tool->uses_session_sandbox) && is_permitted(caller, *tool);
  });
  return known;
}

std::shared_ptr<const Tool> ToolService::admit(const ToolCall& call) const {
  if (!call.caller.has(Role::run)) throw Refused(RefusalCode::forbidden, "this key may not call tools");
  or_throw(with_.scheduler.tenants().count_request(call.caller.tenant));
  if (is_draining_) throw Refused({RefusalCode::draining, "the daemon is shutting down", 1});
  if (const auto& failure = with_.ledger.failure()) throw Refused(ledger_refusal(*failure));

  const auto is_it = [&](const auto& tool) {
    return tool->name == call.tool_name && (!tool->uses_session_sandbox || !call.session.empty());
  };
  const auto found = std::ranges::find_if(tools_, is_it);
  if (found != tools_.end() && (*found)->is_blocked) {
    throw Refused(RefusalCode::tool_blocked,
                  fmt::format("the tool {} is blocked by the operator, so trying again will not help", call.tool_name));
  }
  if (found != tools_.end() && is_permitted(call.caller, **found)) return *found;
  std::vector<std::string> names;
  for (const auto& tool : tools_for(call.caller, !call.session.empty())) {
    if (!tool->is_blocked) names.push_back(tool->name);
  }
  throw Refused(RefusalCode::unknown_tool,
                fmt::format("there is no tool {:.64} for you; there are: {}", call.tool_name, fmt::join(names, ", ")));
}

Task<ToolResult> ToolService::carry_out(const Tool& tool, const ToolCall& call) {
  const SessionServices services = session_services();
  if (tool.uses_session_sandbox) co_return co_await call_in_session_sandbox(services, tool, call, session_idle_);
  if (!tool.is_direct()) co_return co_await call_in_sandbox(with_.runs, tool, call, is_named_for(call.caller, tool));
  const Tenants::Slot slot = or_throw(with_.scheduler.tenants().admit(call.caller.tenant));
  co_return co_await call_directly(http_, tool, call);
}

Task<ToolResult> ToolService::check_and_carry_out(const Tool& tool, const ToolCall& call) {
  if (!call.arguments) throw Refused(call.arguments.error());
  std::function<void()> check_arguments = [&] {
    if (const auto fault = tool.schema->fault_in(*call.arguments))
      throw Refused(RefusalCode::invalid_arguments, *fault);
  };
  co_await offload(call.caller.tenant, tool.schema->check_weight(call.size_bytes), std::move(check_arguments));

  ToolResult result = co_await carry_out(tool, call);
  result.route = tool.route();
  result.template_name = tool.template_name;
  const OrRefusal<const Template*> spec = with_.scheduler.find_template(tool.template_name);
  if (tool.gives_page && result.status == RunStatus::error && spec && (*spec)->network.empty()) {
    result.notice =
        fmt::format("The browser has no network until the operator sets templates.{}.network.", tool.template_name);
  }
  std::function<void()> check = [&] { check_result(tool, result); };
  const std::size_t bytes_to_parse = tool.is_result_json ? result.output[0].size() : 0;
  co_await offload(call.caller.tenant, bytes_to_parse, std::move(check));
  co_return result;
}

Task<OrRefusal<ToolResult>> ToolService::call(ToolCall call) {
  ++calls_;
  const AtExit leave([this] {
    --calls_;
    call_ended_.notify();
  });
  const Instant began = with_.clock.now();
  // An invalid name is not recorded, as it may be any text that a model wrote.
  AuditRow row{.at = with_.clock.wall_time(),
               .tenant = call.caller.tenant,
               .key_id = call.caller.key_id,
               .tool = is_plain_name(call.tool_name) ? call.tool_name : "",
               .route = "refused",
               .argument_bytes = call.size_bytes};
  OrRefusal<ToolResult> result;
  try {
    const std::shared_ptr<const Tool> tool = admit(call);
    row.route = tool->route();
    result = co_await check_and_carry_out(*tool, call);
    row.outcome = name_of(result->status);
    row.result_bytes = static_cast<std::int64_t>(result->bytes());
    if (result->run) row.run_id = result->run->id;
  } catch (const Refused& refused) {
    result = tl::make_unexpected(refused.refusal());
    row.outcome = name_of(refused.code());
  }
  row.duration = with_.clock.now() - began;
  // The meter keeps rows that it cannot write. So do not audit a refusal for a failed ledger, or such rows would pile
  // up.
  if (!result && result.error().code == RefusalCode::ledger_unavailable && row.route == "refused") co_return result;
  with_.ledger.add(std::move(row));
  const auto committed = co_await with_.ledger.commit();
  if (committed || !result) co_return result;
  co_return refuse(RefusalCode::ledger_unavailable,
                   "the call was made, but the ledger cannot be written: " + committed.error(), 1);
}

bool ToolService::has_sandbox(const Caller& caller, const std::string& session) const {
  return has_session_sandbox(session_services(), caller, session);
}

Task<> ToolService::end_session(const Caller& caller, const std::string& session) const {
  return discard_session_sandbox(session_services(), caller, session);
}

Task<> ToolService::drain() {
  is_draining_ = true;
  while (calls_ > 0) co_await call_ended_.wait();
}

}  // namespace sandfleet
