#include "cli/client/private_sandbox.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "cli/client/client_daemon.hpp"
#include "cli/client/daemon_client.hpp"
#include "images/open_image.hpp"
#include "net/async_http.hpp"
#include "worker/protocol/protocol.hpp"

namespace sandfleet {
namespace {

constexpr Duration kPrivateSandboxLife = std::chrono::days(7);

Config config_for_sandbox(const Config& host, const Template& spec) {
  Config config;
  config.worker = host.worker;
  config.capacity = host.capacity;
  config.isolation = host.isolation;
  config.long_lived_share = 0.99;
  config.leases.longest_life = config.leases.longest_idle = kPrivateSandboxLife;
  config.queue.wait = std::max(config.queue.wait, spec.start_timeout);
  config.templates = {spec};
  return config;
}

std::string make_data_folder(Draft& draft) {
  const std::filesystem::path folder = draft.new_folder();
  std::filesystem::create_directory(folder / "worker");
  std::filesystem::create_directory_symlink(draft.store(), folder / "worker" / kImageStore);
  return folder;
}

// A worker closes its daemon's connection first. It has the image open and uses its folder until it gives up its lock.
void await_workers_end(const std::string& data_folder) {
  const UniqueFd lock(::open((data_folder + '/' + protocol::kLockName).c_str(), O_RDONLY | O_CLOEXEC));
  for (int attempt = 0; attempt < 3000; ++attempt) {
    struct flock holder{.l_type = F_RDLCK};
    if (::fcntl(lock.get(), F_GETLK, &holder) < 0 || holder.l_type == F_UNLCK) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

std::string create_sandbox(const DaemonAddress& daemon, const Template& spec) {
  const nlohmann::json request{{"template", spec.name}, {"ttl_s", to_seconds(kPrivateSandboxLife)}};
  return sandbox_path(send_json(daemon, "POST", "/v1/sandboxes", request).at("id"));
}

}  // namespace

PrivateSandbox::PrivateSandbox(const Config& host, const Template& spec, Draft& draft)
    : data_folder_(make_data_folder(draft)),
      await_worker_([this] { await_workers_end(data_folder_); }),
      daemon_(config_for_sandbox(host, spec), data_folder_),
      path_(create_sandbox(daemon_.address(), spec)) {}

// A worker that stops would first save the sandbox's files.
PrivateSandbox::~PrivateSandbox() {
  try {
    send_json(daemon_.address(), "DELETE", path_, nlohmann::json::object());
  } catch (const std::exception& error) {
    spdlog::debug("the private sandbox had ended already: {}", error.what());
  }
}

void PrivateSandbox::upload(const std::string& path, std::string bytes) {
  put_bytes(daemon_.address(), path_ + "/files?path=" + url_encoded(path), std::move(bytes));
}

void PrivateSandbox::download(const std::string& path, const Sink& sink) {
  get_bytes(daemon_.address(), path_ + "/files?path=" + url_encoded(path), sink);
}

std::string PrivateSandbox::run(const std::vector<std::string>& words, const Sink& sink) {
  std::exception_ptr sinks_fault;  // It must not pass through the call's event loop.
  const auto tick = [&] {
    try {
      sink({});
    } catch (...) {
      sinks_fault = std::current_exception();
    }
    return sinks_fault || interrupted_by() != 0;
  };
  const StreamListener listener{.on_output = [&](OutputStream, std::string_view text) { sink(text); },
                                .should_abort = tick};
  try {
    return stream_call(daemon_.address(), path_ + "/commands", {{"argv", words}}, listener).at("status");
  } catch (const TransportError&) {
    if (sinks_fault) std::rethrow_exception(sinks_fault);
    throw;
  }
}

}  // namespace sandfleet
