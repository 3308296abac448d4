#pragma once

#include <array>
#include <string>
#include <string_view>

#include "core/template.hpp"

namespace sandfleet {

struct ProviderSettings {
  std::string name;
  std::string api_url;
  std::string sandbox_url;   // Only for E2B. Empty to use the domain in E2B's replies.
  std::string region;        // Only for Daytona. Empty for the account's default.
  std::string key_variable;  // The environment variable that holds the API key.
  std::string installation;  // The label on everything that the daemons of this data folder create.
};

inline constexpr const char* kE2bApiUrl = "https://api.e2b.app";

// What a provider's table in the config may hold, and its defaults.
struct ProviderDefaults {
  std::string_view name;
  const char* api_url = "";
  Isolation isolation = Isolation::container;
  bool takes_sandbox_url = false;
  bool takes_region = false;
};

inline constexpr auto kProviderDefaults = std::to_array<ProviderDefaults>({
    {.name = "e2b", .api_url = kE2bApiUrl, .isolation = Isolation::vm, .takes_sandbox_url = true},
    {.name = "daytona", .api_url = "https://app.daytona.io/api", .takes_region = true},
});

}  // namespace sandfleet
