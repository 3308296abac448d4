#include "daemon/address.hpp"

#include "daemon/config/config.hpp"
#include "daemon/data_folder.hpp"
#include "net/blocking_call.hpp"
#include "os/environment.hpp"

namespace sandfleet {
namespace {

bool is_up(const std::string& url) {
  try {
    return blocking_call({.url = url + "/healthz", .deadline = std::chrono::seconds(5)}).status == 200;
  } catch (const TransportError&) {
    return false;
  }
}

}  // namespace

std::optional<DaemonAddress> find_daemon(const std::string& data_dir) {
  const DataFolder folder(data_dir);
  std::optional<std::string> url = environment_variable("SANDFLEET_URL");
  if (!url) url = folder.live_url();
  std::optional<std::string> key = environment_variable("SANDFLEET_API_KEY");

  // A key from a folder that no daemon holds would open none.
  if (const std::string usual = std::string("http://") + kDefaultListen; !url && key && is_up(usual)) url = usual;
  if (!url) return std::nullopt;
  if (!key) key = folder.read_key();
  if (!key) throw std::runtime_error("no key for " + *url + ": set SANDFLEET_API_KEY, or give its --data-dir");
  url->erase(url->find_last_not_of('/') + 1);
  return DaemonAddress{*url, *key};
}

DaemonAddress require_daemon(const std::string& data_dir) {
  if (auto address = find_daemon(data_dir)) return *address;
  throw std::runtime_error("no daemon is up: start one with `sandfleet serve`, or give --data-dir or SANDFLEET_URL");
}

}  // namespace sandfleet
