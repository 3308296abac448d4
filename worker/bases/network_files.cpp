#include "worker/bases/network_files.hpp"

namespace sandfleet {

std::map<std::string, std::string> network_files(const Template& /*spec*/) {
  return {{"/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"},
          {"/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n"}};
}

}  // namespace sandfleet
