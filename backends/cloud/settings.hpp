#pragma once

#include <string>

namespace sandfleet {

struct ProviderSettings {
  std::string name;
  std::string api_url;
  std::string sandbox_url;  // E2B's. Empty to follow its replies.
  std::string region;       // Daytona's. Empty for the account's own.
  std::string key_variable;
  std::string installation;  // Labels all that this data folder's daemons make.
};

inline constexpr const char* kE2bApiUrl = "https://api.e2b.app";
inline constexpr const char* kDaytonaApiUrl = "https://app.daytona.io/api";

}  // namespace sandfleet
