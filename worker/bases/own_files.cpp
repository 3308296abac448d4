#include "worker/bases/own_files.hpp"

#include <unistd.h>

#include "backends/channel/payload.hpp"
#include "guest/layout.hpp"
#include "os/files.hpp"
#include "worker/bases/size_files.hpp"

namespace sandfleet {

namespace {

// Debian and its kin have the first file, and Red Hat and its kin the second.
std::string hosts_authorities() {
  for (const char* bundle : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"}) {
    if (::access(bundle, R_OK) == 0) return read_file(bundle) + '\n';
  }
  return {};
}

}  // namespace

OwnFiles own_files(const Template& spec, std::string filter) {
  OwnFiles own{.folders = {"/sandfleet", "/dev"}, .links = {kDevLinks.begin(), kDevLinks.end()}};
  own.folders.insert(own.folders.end(), kDevFolders.begin(), kDevFolders.end());
  own.files.push_back({layout::kSandboxFilter, std::move(filter)});
  for (const auto& [path, bytes, is_executable] : guest_payload())
    own.files.push_back({std::string(path), std::string(bytes), is_executable});
  add_size_files(own, spec);
  if (!spec.authority.empty()) {
    own.files.push_back({layout::kAuthority, spec.authority});
    own.files.push_back({layout::kAllAuthorities, hosts_authorities() + spec.authority});
  }
  // Models type `python`, which Debian does not have.
  for (const char* python : {"/usr/local/bin/python3", "/usr/bin/python3"}) {
    if (spec.has_own_system() || ::access(python, X_OK) < 0) continue;
    own.folders.emplace_back("/sandfleet/bin");
    own.links["/sandfleet/bin/python"] = python;
    break;
  }
  return own;
}

}  // namespace sandfleet
