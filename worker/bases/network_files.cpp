#include "worker/bases/network_files.hpp"

#include "guest/network_layout.hpp"

namespace sandfleet {

std::map<std::string, std::string> network_files(const Template& spec) {
  const bool has_network = !spec.network.empty();
  std::map<std::string, std::string> files{
      {"/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"},
      {"/etc/nsswitch.conf",
       std::string("passwd: files\ngroup: files\nhosts: files") + (has_network ? " dns\n" : "\n")}};
  if (!has_network) return files;
  // The name server has no IPv6 addresses to give, and glibc would let that empty answer hide a passing failure.
  files["/etc/resolv.conf"] = std::string("nameserver ") + layout::kNameServer + "\noptions no-aaaa\n";
  return files;
}

}  // namespace sandfleet
