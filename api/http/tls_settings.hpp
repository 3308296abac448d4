#pragma once

#include <string>

namespace sandfleet {

// The paths of PEM files. Both are empty for plain HTTP.
struct TlsSettings {
  std::string certificate;
  std::string key;
};

}  // namespace sandfleet
