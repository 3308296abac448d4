// `sandfleet image-job`: the worker's process for one build of a tenant's, or for one collection of images. See
// worker/protocol/image_job.hpp.
#include "worker/protocol/image_job.hpp"

#include <mntent.h>
#include <poll.h>
#include <sys/mount.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_future.hpp>

#include "cli/commands/commands.hpp"
#include "cli/commands/template/pinned_folder.hpp"
#include "cli/flags/require.hpp"
#include "core/json_fields.hpp"
#include "images/build.hpp"
#include "images/collect.hpp"
#include "images/image_facts.hpp"
#include "images/open_image.hpp"
#include "images/reference.hpp"
#include "images/size_guard.hpp"
#include "images/store_layout.hpp"
#include "images/unpack.hpp"
#include "os/files.hpp"
#include "worker/protocol/message_socket.hpp"

namespace sandfleet {
namespace {

// What a file, a link or a folder may take of the disk beyond its content.
constexpr std::int64_t kBytesOfEntry = 4 * kKiB;

// The daemon that has ordered the job. It stands for the builder's sandbox, and follows the build.
class OrderingDaemon final : public BuildSandbox, public BuildObserver {
 public:
  // Returns nothing once the daemon has closed the socket.
  std::optional<Message> receive() {
    auto received = asio::co_spawn(loop_, socket_->receive(), asio::use_future);
    loop_.restart();
    loop_.run();
    return received.get();
  }

  void send(const char* request, nlohmann::json fields) {
    fields["op"] = request;
    socket_->send({std::move(fields)});
  }

  nlohmann::json ask(const char* request, nlohmann::json fields = {}) {
    send(request, std::move(fields));
    std::optional<Message> answer = receive();
    if (!answer) throw std::runtime_error(kEndedByDaemon);
    return std::move(answer->fields);
  }

  void upload(const std::string& path, std::string bytes) override {
    constexpr std::size_t kPieceBytes = 64 * kKiB;  // The daemon handles each piece on its event loop.
    ask("begin_upload", {{"path", path}});
    for (std::size_t at = 0; at < bytes.size(); at += kPieceBytes)
      ask("write", image_job::with_bytes(std::string_view(bytes).substr(at, kPieceBytes)));
    ask("finish_upload");
  }

  void download(const std::string& path, const Sink& sink) override {
    ask("begin_download", {{"path", path}});
    for (std::string piece; !(piece = image_job::bytes_in(ask("read"))).empty();) sink(piece);
  }

  std::string run(const std::vector<std::string>& words, const Sink& sink) override {
    ask("begin_run", {{"words", words}});
    for (;;) {
      const nlohmann::json event = ask("await_output");
      if (event.contains("status")) return event["status"];
      sink(image_job::bytes_in(event));
    }
  }

  void on_progress(const std::string& /*step*/, std::int64_t /*bytes*/) override {
    pollfd closed{.fd = STDIN_FILENO, .events = POLLRDHUP};
    require(::poll(&closed, 1, 0) <= 0, kEndedByDaemon);
  }

  void on_output(std::string_view text) override { ask("print", image_job::with_bytes(text)); }

 private:
  static constexpr const char* kEndedByDaemon = "the daemon has ended the job";

  asio::io_context loop_{/*concurrency_hint=*/1};
  std::shared_ptr<MessageSocket> socket_ =
      std::make_shared<MessageSocket>(loop_.get_executor(), copy_descriptor(STDIN_FILENO));
};

// This process has a copy of each of the worker's mounts, which would keep a sandbox's disk in use after its end.
void let_go_of_disks() {
  const std::string disks = std::filesystem::current_path() / "disks/";
  std::vector<std::string> mounts;
  const std::unique_ptr<FILE, int (*)(FILE*)> table(::setmntent("/proc/self/mounts", "re"), ::endmntent);
  require(table != nullptr, "cannot read /proc/self/mounts");
  while (const mntent* mount = ::getmntent(table.get())) {  // NOLINT(concurrency-mt-unsafe): one thread.
    if (std::string_view(mount->mnt_dir).starts_with(disks)) mounts.emplace_back(mount->mnt_dir);
  }
  for (const std::string& mount : mounts) ::umount2(mount.c_str(), MNT_DETACH);  // Some go with the one above them.
}

nlohmann::json build_for_tenant(const nlohmann::json& order, Draft& draft, OrderingDaemon& daemon) {
  ImageSettings settings;
  image_job::visit_settings(FieldReader(order), settings);
  const RegistryAccess access{.credentials = order.at("credentials")};
  const ImageJob job{draft, settings, access, daemon};
  pull_in_sandbox(job, parse_registry_reference(order.at("base")), daemon);
  daemon.ask("pulled");
  const FetchedImage built = build_image(job, {.dockerfile = order.at("dockerfile")}, /*bases=*/{}, daemon);
  const ImageFacts facts = examine_image(draft, unpack_image(job, built), built.image.config);
  nlohmann::json image;
  image_job::visit_facts(FieldWriter(image), facts);
  TreeSize whole;
  for (const Layer& layer : built.image.layers) {
    TreeSize size = read_layer_size(draft.layer_folder(layer.diff_id));
    size.bytes += size.files * kBytesOfEntry;
    image["layer_bytes"][layer.diff_id] = size.bytes;
    check_size(whole += size, settings, "the image");
  }
  return image;
}

void carry_out_order(OrderingDaemon& daemon) {
  const std::optional<Message> order = daemon.receive();
  if (!order) return;
  const PinnedFolder store(".", kImageStore, 0700);
  let_go_of_disks();
  if (order->fields.at("op") == "collect") {
    collect_images(store.path(), order->fields.at("unused_bytes"),
                   [&] { return daemon.ask("named_images").at("ids").get<std::set<std::string>>(); });
    return daemon.send("done", {});
  }
  Draft draft(store.path(), Draft::Reuse::none);
  daemon.send("done", build_for_tenant(order->fields, draft, daemon));
  daemon.receive();
}

}  // namespace

Action declare_image_job(Flags& /*flags*/) {
  return [] {
    OrderingDaemon daemon;
    try {
      carry_out_order(daemon);
    } catch (const std::exception& error) {
      daemon.send("failed", {{"error", error.what()}});
      daemon.receive();  // Sends the rest of a long message.
      return 1;
    }
    return 0;
  };
}

}  // namespace sandfleet
