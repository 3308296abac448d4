#pragma once

#include "core/own_size.hpp"

namespace sandfleet {

// Returns `asked`, with the tenant's bounds where it asks for nothing and they are below the template's. Throws
// Refused, and names the field and the bound, if it asks for more than either allows.
[[nodiscard]] OwnSize checked_size(OwnSize asked, const std::string& template_name, const Limits& of_template,
                                   const OwnSize& of_tenant);

}  // namespace sandfleet
