#include "backends/docker/guest_volume.hpp"

#include "backends/channel/archive.hpp"
#include "guest/layout.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;

}  // namespace

Task<> make_guest_volume(Engine& engine, std::string name, std::string image) {
  const Json labels{{kInstallationLabel, engine.settings().installation}};
  const Json volume{{"Name", name}, {"Labels", labels}};
  co_await engine.request("POST", "/volumes/create", volume.dump());

  const Json mount{{"Type", "volume"}, {"Source", name}, {"Target", "/sandfleet"}};
  const Json never_started{{"Image", image},
                           {"Entrypoint", Json::array({layout::kGuest})},
                           {"Labels", labels},
                           {"HostConfig", {{"NetworkMode", "none"}, {"Mounts", Json::array({mount})}}}};
  const Json made = co_await engine.request("POST", "/containers/create", never_started.dump());
  const std::string path = "/containers/" + made.value("Id", "");
  AsyncCall upload{.method = "PUT",
                   .url = path + "/archive?path=/sandfleet",
                   .body = guest_archive(),
                   .content_type = "application/gzip"};
  const HttpReply uploaded = co_await engine.send(std::move(upload));
  co_await engine.send("DELETE", path + "?v=1");
  if (uploaded.status != 200) throw std::runtime_error("cannot fill the guest's volume: " + uploaded.body);
}

}  // namespace sandfleet
