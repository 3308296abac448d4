#pragma once

#include <string>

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
inline constexpr const char* kDaytonaApiUrl = "https://app.daytona.io/api";

}  // namespace sandfleet
