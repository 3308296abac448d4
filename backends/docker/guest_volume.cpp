#include "backends/docker/guest_volume.hpp"

#include <archive.h>
#include <archive_entry.h>

#include "backends/guest/payload.hpp"
#include "guest/layout.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;

std::string payload_as_tar() {
  std::string tar;
  const std::unique_ptr<archive, decltype(&archive_write_free)> writer(archive_write_new(), archive_write_free);
  const auto append = [](archive* /*writer*/, void* text, const void* bytes, std::size_t size) {
    static_cast<std::string*>(text)->append(static_cast<const char*>(bytes), size);
    return static_cast<la_ssize_t>(size);
  };
  archive_write_set_format_ustar(writer.get());
  archive_write_open(writer.get(), &tar, nullptr, append, nullptr);
  for (const auto& [path, bytes, is_executable] : guest_payload()) {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(), archive_entry_free);
    archive_entry_set_pathname(entry.get(), std::string(path.substr(path.rfind('/') + 1)).c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | (is_executable ? 0555 : 0444));
    archive_entry_set_size(entry.get(), std::ssize(bytes));
    archive_write_header(writer.get(), entry.get());
    archive_write_data(writer.get(), bytes.data(), bytes.size());
  }
  if (archive_write_close(writer.get()) != ARCHIVE_OK) throw std::runtime_error("cannot pack the guest's files");
  return tar;
}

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
                   .body = payload_as_tar(),
                   .content_type = "application/x-tar"};
  const HttpReply uploaded = co_await engine.send(std::move(upload));
  co_await engine.send("DELETE", path + "?v=1");
  if (uploaded.status != 200) throw std::runtime_error("cannot fill the guest's volume: " + uploaded.body);
}

}  // namespace sandfleet
