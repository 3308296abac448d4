#include "core/template_json.hpp"

#include "core/json_fields.hpp"

namespace sandfleet {
namespace {

template <typename Fields, typename Spec>
void visit_template(const Fields& field, Spec& spec) {
  field("name", spec.name);
  field("runtime", spec.runtime);
  field("command", spec.command);
  field("main_file", spec.main_file);
  field("preload", spec.preload);
  field("zygote", spec.zygote);
  field("env", spec.env);
  field("backend", spec.backend);
  field("images", spec.images);
  field("work_folder", spec.work_folder);
  field("storage", spec.storage);
  field("writable_root", spec.writable_root);
  field("user", spec.user);
  field("shell", spec.shell);
  field("is_builder", spec.is_builder);
  field("is_built_by_tenant", spec.is_built_by_tenant);
  field("layer_bytes", spec.layer_bytes);
  field("root", spec.root);
  field("packages", spec.packages);
  field("network", spec.network);
  field("authority", spec.authority);
  field("start_timeout_us", spec.start_timeout);
  field("timeout_us", spec.limits.timeout);
  field("memory_bytes", spec.limits.memory_bytes);
  field("cpu", spec.limits.cpu);
  field("output_bytes", spec.limits.output_bytes);
  field("disk_bytes", spec.limits.disk_bytes);
  field("on_disk_bytes", spec.limits.on_disk_bytes);
  field("files", spec.limits.files);
  field("processes", spec.limits.processes);
  field("open_files", spec.limits.open_files);
  field("terminals", spec.limits.terminals);
  field.each("mounts", spec.mounts, [](const Fields& of_mount, auto& mount) {
    of_mount("source", mount.source);
    of_mount("target", mount.target);
    of_mount("is_writable", mount.is_writable);
  });
}

}  // namespace

nlohmann::json template_to_json(const Template& spec) {
  nlohmann::json json;
  visit_template(FieldWriter(json), spec);
  return json;
}

Template template_from_json(const nlohmann::json& json) {
  Template spec;
  visit_template(FieldReader(json), spec);
  spec.backends = {spec.backend};
  return spec;
}

}  // namespace sandfleet
