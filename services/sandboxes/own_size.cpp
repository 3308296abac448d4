#include "services/sandboxes/own_size.hpp"

#include <fmt/core.h>

#include "core/outcome.hpp"

namespace sandfleet {

OwnSize checked_size(OwnSize asked, const std::string& template_name, const Limits& of_template,
                     const OwnSize& of_tenant) {
  const auto check = [&template_name](const char* field, auto& own, auto templates, auto tenants, auto unit) {
    if (own > templates) {
      throw Refused(RefusalCode::forbidden,
                    fmt::format("{}: template {} allows at most {}", field, template_name, templates / unit));
    }
    if (tenants && own > *tenants)
      throw Refused(RefusalCode::forbidden,
                    fmt::format("{0}: this tenant may have at most {1} (max_{0})", field, *tenants / unit));
    if (!own && tenants && *tenants < templates) own = tenants;
  };
  check("cpu", asked.cpu, of_template.cpu, of_tenant.cpu, 1.0);
  check("memory_mib", asked.memory_bytes, of_template.memory_bytes, of_tenant.memory_bytes, kMiB);
  check("disk_mib", asked.disk_bytes, of_template.disk_bytes, of_tenant.disk_bytes, kMiB);
  return asked;
}

}  // namespace sandfleet
