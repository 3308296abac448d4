#pragma once

#include "api/http.hpp"
#include "api/services.hpp"

namespace sandfleet {

[[nodiscard]] HttpResponse get_pools(const Services& services);

[[nodiscard]] HttpResponse post_hint(std::string_view template_name, std::string_view body, Scheduler& scheduler);

}  // namespace sandfleet
