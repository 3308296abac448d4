#include "api/v1/sandboxes/routes.hpp"

#include <nlohmann/json.hpp>

#include "api/common/event_stream.hpp"
#include "api/common/fields.hpp"
#include "api/v1/run_reply.hpp"
#include "core/json_text.hpp"
#include "services/runs/run_service.hpp"
#include "services/sandboxes/sandbox_service.hpp"

namespace sandfleet {

Task<HttpResponse> serve_in_sandbox(Call& call, Serve serve) {
  const std::shared_ptr<LongLivedSandbox> sandbox = call.named_sandbox();
  call.sandbox = co_await sandbox->begin_use(call.exchange.cancellation());
  co_return co_await serve(call);
}

HttpResponse json_reply(const nlohmann::ordered_json& body, int status) {
  return {.status = status, .body = to_text(body)};
}

Caller narrowed_to(const Caller& caller, const std::optional<std::string>& tenant) {
  if (!tenant) return caller;
  if (!caller.sees_all() && *tenant != caller.tenant)
    throw Refused(RefusalCode::forbidden, "tenant: only an admin key may list what another tenant has");
  return {.key_id = caller.key_id, .tenant = *tenant, .role = Role::run};
}

MemoryWish memory_wish_in(Fields& fields) {
  const std::optional<bool> is_wanted = fields.flag("memory");
  if (!is_wanted) return MemoryWish::if_possible;
  return *is_wanted ? MemoryWish::required : MemoryWish::no;
}

void add_kept_memory(const KeptMemory& memory, nlohmann::ordered_json& reply) {
  reply["memory"] = memory.is_kept();
  reply["why_no_memory"] = memory.why_not.empty() ? nlohmann::ordered_json() : nlohmann::ordered_json(memory.why_not);
}

void begin_events(Call& call) {
  call.exchange.ping_with(":\n\n", std::chrono::seconds(20));
  call.exchange.stream(kEventStream, {});
}

void add_new_denials(const Call& call, DenialMark mark, nlohmann::ordered_json& result) {
  const std::vector<Denial> denials = call.sandbox->denials(mark);
  if (!denials.empty()) result["network_denied"] = denials_json(denials);
}

std::optional<Duration> checked_timeout(const Call& call, std::optional<Duration> timeout) {
  or_throw(check_timeout(call.sandbox->spec(), timeout));
  return timeout;
}

}  // namespace sandfleet
