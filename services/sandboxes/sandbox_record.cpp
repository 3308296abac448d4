#include "services/sandboxes/sandbox_record.hpp"

#include "core/json_fields.hpp"
#include "core/template_json.hpp"

namespace sandfleet {
namespace {

template <typename Fields, typename Contexts>
void visit_contexts(const Fields& field, Contexts& contexts) {
  field.each("contexts", contexts, [](const Fields& of_context, auto& context) {
    of_context("id", context.id);
    of_context("language", context.language);
    of_context("folder", context.folder);
  });
}

template <typename Fields, typename Proxy>
void visit_proxy(const Fields& field, Proxy& proxy) {
  field("proxy_host", proxy.host);
  field("proxy_port", proxy.port);
  field("proxy_username", proxy.username);
  field("proxy_password", proxy.password);
  field("proxy_has_tls", proxy.has_tls);
  field("proxy_tls_name", proxy.tls_name);
  field("proxy_tls_authorities", proxy.tls_authorities);
}

template <typename Fields, typename Record>
void visit_record(const Fields& field, Record& record) {
  field("id", record.identity.id);
  field("secret", record.identity.secret);
  field("number", record.identity.number);
  field("placement", record.identity.placement);
  field("was_warm", record.identity.was_warm);
  field("started_us", record.identity.started);

  field("template_name", record.options.template_name);
  field("tenant", record.options.payer.tenant);
  field("tool", record.options.payer.tool);
  field("labels", record.options.payer.labels);
  field("env", record.options.env);
  field("time_to_live_us", record.options.time_to_live);
  field("pauses_on_expiry", record.options.pauses_on_expiry);
  field("pauses_without_memory", record.options.pauses_without_memory);
  field("resumes_on_use", record.options.resumes_on_use);
  field("idempotency_key", record.options.idempotency_key);
  field("own_cpu", record.options.size.cpu);
  field("own_memory_bytes", record.options.size.memory_bytes);
  field("own_disk_bytes", record.options.size.disk_bytes);
  field("forbids_network", record.options.network.denies_the_rest);
  field("network_allow", record.options.network.allow);
  field("network_deny", record.options.network.deny);
  field("network_headers", record.options.network.headers);
  field("dns_servers", record.options.network.dns_servers);
  visit_proxy(field, record.options.network.proxy);
  field("has_public_ports", record.options.has_public_ports);
  field("host_header", record.options.host_header);
  field("https_ports", record.options.https_ports);
  visit_volume_mounts(field, record.options.volumes);

  field("pauses_on_expiry", record.lifetime.pauses_on_expiry);
  field("ends_when_idle", record.lifetime.ends_when_idle);
  field("longest_idle_us", record.lifetime.longest_idle);
  field("longest_pause_us", record.lifetime.longest_pause);
  field("last_moment_us", record.lifetime.last_moment);
  field("expires_us", record.lifetime.expires);
  field("pause", record.lifetime.pause);
  field("paused_at_us", record.lifetime.paused_at);
  field("kept_until_us", record.lifetime.kept_until);

  field("payload_folder", record.payload_folder);
  field("token_keys", record.token_keys);
  field("lease", record.lease);
  field("handle", record.handle);
  field("longest_gap_us", record.longest_gap);
  field("reported_memory_kills", record.reported_memory_kills);
  field("earlier_usd", record.earlier_usd);
  field("processes_lost_us", record.processes_lost);
  field("clock_steps_us", record.clock_steps);
  field("age_us", record.age);
  field("program_age_us", record.program_age);
  field("checkpoint_bytes", record.checkpoint_bytes);
  visit_contexts(field, record.contexts);
}

template <typename Fields, typename Record>
void visit_snapshot_record(const Fields& field, Record& record) {
  field("id", record.id);
  field("number", record.number);
  field("name", record.name);
  field("taken_us", record.taken);
  field("expires_us", record.expires);
  field("ledger_id", record.ledger_id);
  field("disk_bytes", record.disk_bytes);
  field("is_measured", record.is_measured);
  field("memory_bytes", record.memory_bytes);
  field("session", record.session);
  field("client", record.client);
  field("build", record.as_template.build);
  field("tags", record.as_template.tags);
  field("own_cpu", record.as_template.size.cpu);
  field("own_memory_bytes", record.as_template.size.memory_bytes);
  field("start_command", record.as_template.command.start);
  field("ready_command", record.as_template.command.ready);
  field("sandbox", record.sandbox);
  field("tenant", record.payer.tenant);
  field("tool", record.payer.tool);
  field("labels", record.payer.labels);
  field("env", record.env);
  field("program_age_us", record.program_age);
  visit_contexts(field, record.contexts);
}

template <typename Fields, typename Record>
void visit_volume_record(const Fields& field, Record& record) {
  field("id", record.id);
  field("secret", record.secret);
  field("number", record.number);
  field("name", record.name);
  field("tenant", record.tenant);
  field("created_us", record.created);
  field("ledger_id", record.ledger_id);
  field("size_bytes", record.size_bytes);
  field("used_bytes", record.used_bytes);
  field("may_have_changed", record.may_have_changed);
}

std::string cbor_of(const nlohmann::json& json) {
  std::string bytes;
  nlohmann::json::to_cbor(json, bytes);
  return bytes;
}

}  // namespace

std::string encode_record(const SandboxRecord& record) {
  nlohmann::json json{{"template", template_to_json(record.spec)}};
  visit_record(FieldWriter(json), record);
  return cbor_of(json);
}

std::string encode_record(const SnapshotRecord& record) {
  nlohmann::json json{{"template", template_to_json(record.spec)}};
  visit_snapshot_record(FieldWriter(json), record);
  return cbor_of(json);
}

std::string encode_record(const VolumeRecord& record) {
  nlohmann::json json;
  visit_volume_record(FieldWriter(json), record);
  return cbor_of(json);
}

SandboxRecord decode_record(const std::string& bytes) {
  const nlohmann::json json = nlohmann::json::from_cbor(bytes);
  SandboxRecord record{.spec = template_from_json(json.at("template"))};
  visit_record(FieldReader(json), record);
  return record;
}

SnapshotRecord decode_snapshot_record(const std::string& bytes) {
  const nlohmann::json json = nlohmann::json::from_cbor(bytes);
  SnapshotRecord record{.spec = template_from_json(json.at("template"))};
  visit_snapshot_record(FieldReader(json), record);
  return record;
}

VolumeRecord decode_volume_record(const std::string& bytes) {
  const nlohmann::json json = nlohmann::json::from_cbor(bytes);
  VolumeRecord record;
  visit_volume_record(FieldReader(json), record);
  return record;
}

}  // namespace sandfleet
