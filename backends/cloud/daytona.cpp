#include <fmt/core.h>

#include <cmath>

#include "async/sleep.hpp"
#include "backends/cloud/providers.hpp"
#include "backends/cloud/rest_provider.hpp"
#include "core/json_text.hpp"

namespace sandfleet {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kSnapshotPrefix = "snapshot:";

std::int64_t whole_minutes(Duration time) { return std::chrono::ceil<std::chrono::minutes>(time).count(); }

std::int64_t whole_gib(std::int64_t bytes) { return (bytes + kGiB - 1) / kGiB; }

// Daytona's REST API. Commands and files go through its toolbox proxy.
class Daytona final : public RestProvider {
 public:
  using RestProvider::RestProvider;

  [[nodiscard]] Duration life_step() const override { return 1min; }

  [[nodiscard]] Instance likely_size(const Template& spec) const override {
    return {.vcpus = std::ceil(spec.limits.cpu), .memory_bytes = whole_gib(spec.limits.memory_bytes) * kGiB};
  }

  Task<Instance> create(SandboxId id, const Template& spec, Duration life, std::stop_token stop) override {
    AsyncCall call = control("POST", "/sandbox");
    call.body = to_text(order_for(id, spec, life));
    call.may_be_repeated = false;
    call.deadline = kCreateDeadline;
    const HttpReply reply = co_await send(std::move(call), stop);
    if (reply.status != 400) co_return read_instance(json_of_creation(reply));
    const std::string message = text_in(parse(reply.body), "message");
    if (message.starts_with("Total ") && message.find("limit exceeded") != std::string::npos)
      fail(Kind::throttled, message);
    // Daytona also answers 400 for a sandbox that it created and could not start, so check whether one exists.
    const HttpReply made = co_await send(control("GET", path_of(name_for(id))), stop);
    fail(made.status == 404 ? Kind::refused : Kind::unclear, "HTTP 400: " + message);
  }

  Task<> renew(std::string id, Duration life, std::stop_token stop) override {
    AsyncCall call = control("POST", fmt::format("{}/ttl/{}", path_of(id), whole_minutes(life)));
    check(co_await send(std::move(call), stop));
  }

  Task<> remove(std::string id, std::stop_token stop) override {
    const HttpReply reply = co_await send(control("DELETE", path_of(id)), stop);
    check(reply);
  }

  Task<std::optional<Instance>> find(std::string id, std::stop_token stop) override {
    const HttpReply reply = co_await send(control("GET", path_of(id)), stop);
    if (reply.status == 404) co_return std::nullopt;
    const Json sandbox = json_of(reply);
    if (text_in(sandbox, "state") == "destroyed") co_return std::nullopt;
    Instance instance = read_instance(sandbox);
    std::ignore = read_labels(field(sandbox, "labels"), instance);
    co_return instance;
  }

  Task<std::vector<Instance>> list(std::stop_token stop) override {
    const std::string first_page =
        "/sandbox?limit=200&labels=" + url_encoded(to_text({{kInstallationLabel, settings().installation}}));
    std::vector<Instance> ours;
    std::string path = first_page;
    for (int pages = 0; pages < kMostPages; ++pages) {
      const Json page = json_of(co_await send(control("GET", path), stop));
      for (const Json& listed : field(page, "items")) {
        Instance instance = read_instance(listed);
        if (read_labels(field(listed, "labels"), instance)) ours.push_back(std::move(instance));
      }
      const std::string cursor = text_in(page, "nextCursor");
      if (cursor.empty()) co_return ours;
      path = first_page + "&cursor=" + url_encoded(cursor);
    }
    fail(Kind::unclear, "its list of sandboxes does not end");
  }

  Task<CommandResult> execute(const Instance& instance, std::string script, Duration deadline,
                              std::stop_token stop) override {
    AsyncCall call = with_key(call_inside(instance, "/process/execute", deadline));
    call.body = to_text({{"command", script}, {"timeout", kCommandTime.count()}});
    const HttpReply reply = co_await send(std::move(call), stop);
    // A 404 can also be the answer to a command that was under way, so it does not show that none ran.
    if (reply.status == 404) fail(Kind::vanished, "the sandbox was not found");
    const Json result = json_of(reply);
    co_return CommandResult{static_cast<int>(number_in(result, "exitCode")), text_in(result, "result")};
  }

 private:
  // Daytona applies the network block in the background, and only logs a failure. `networkBlockAll` in a reply merely
  // echoes the request.
  [[nodiscard]] bool needs_network_probe() const override { return true; }

  Task<> await_running(Instance& instance, const Template& spec, std::stop_token stop) override {
    for (Duration pause = 50ms;; pause = std::min<Duration>(pause * 5 / 4, 1s)) {
      const Json sandbox = json_of(co_await send(control("GET", path_of(instance.id)), stop));
      const std::string state = text_in(sandbox, "state");
      if (state == "error" || state == "build_failed" || state.starts_with("destroy")) {
        fail(Kind::refused, fmt::format("the sandbox's state is {}: {}", state, text_in(sandbox, "errorReason")));
      }
      if (state == "started") co_return admit(instance, spec, sandbox);
      co_await sleep(clock(), pause, stop);
    }
  }

  void admit(Instance& instance, const Template& spec, const Json& sandbox) const {
    if (!spec.has_providers_network() && field(sandbox, "networkBlockAll") != true)
      fail(Kind::refused, "it did not accept the order to block the sandbox's network");
    std::string toolbox = text_in(sandbox, "toolboxProxyUrl");
    // The API key is sent to the toolbox too, so its URL must be as secure as the API's.
    const bool may_be_plain = settings().api_url.starts_with("http://");
    if (!toolbox.starts_with("https://") && !(may_be_plain && toolbox.starts_with("http://"))) {
      fail(Kind::refused, "its toolboxProxyUrl is not an https address");
    }
    if (!toolbox.ends_with('/')) toolbox += '/';
    instance.url = toolbox + url_encoded(instance.id);
  }

  Task<> upload(const Instance& instance, std::vector<File> files, std::stop_token stop) override {
    AsyncCall call = with_key(call_inside(instance, "/files/bulk-upload"));
    for (std::size_t index = 0; index < files.size(); ++index) {
      call.form.push_back({fmt::format("files[{}].path", index), files[index].path});
      call.form.push_back({fmt::format("files[{}].file", index), files[index].bytes, "file"});
    }
    check(co_await send(std::move(call), std::move(stop)));
  }

  [[nodiscard]] Json order_for(SandboxId id, const Template& spec, Duration life) const {
    // Auto-stop and auto-delete are a fallback in case the expiry fails. Traffic on the guest's channel counts as
    // activity, so they spare a sandbox that is in use.
    Json order{{"name", name_for(id)},
               {"labels", labels_for(id, spec)},
               {"ttlMinutes", whole_minutes(life)},
               {"autoStopInterval", whole_minutes(life)},
               {"autoDeleteInterval", 0}};
    // Daytona's lower tiers may not override their network rules, and even `false` would count as an override.
    if (!spec.has_providers_network()) order["networkBlockAll"] = true;
    if (!settings().region.empty()) order["target"] = settings().region;
    const std::string image = spec.image();
    if (image.starts_with(kSnapshotPrefix)) {
      order["snapshot"] = image.substr(kSnapshotPrefix.size());
      return order;
    }
    constexpr std::int64_t kUsualDiskGib = 3;
    const Instance size = likely_size(spec);
    order["buildInfo"] = {{"dockerfileContent", fmt::format("FROM {}\n", image)}};
    order["cpu"] = std::lround(size.vcpus);
    order["memory"] = whole_gib(size.memory_bytes);
    order["disk"] = std::max(kUsualDiskGib, whole_gib(spec.limits.disk_bytes));
    return order;
  }

  [[nodiscard]] std::string name_for(SandboxId id) const {
    return fmt::format("sandfleet-{}-{}", settings().installation, id);
  }
  [[nodiscard]] std::string authorization() const { return "Authorization: Bearer " + key(); }
  [[nodiscard]] static std::string path_of(const std::string& id) { return "/sandbox/" + url_encoded(id); }

  [[nodiscard]] AsyncCall with_key(AsyncCall call) const {
    call.headers.push_back(authorization());
    return call;
  }

  [[nodiscard]] AsyncCall control(std::string method, const std::string& path) const {
    return {.method = std::move(method),
            .url = settings().api_url + path,
            .headers = {authorization()},
            .deadline = kCallDeadline};
  }

  [[nodiscard]] Instance read_instance(const Json& sandbox) const {
    Instance instance{.id = text_in(sandbox, "id"),
                      .vcpus = number_in(sandbox, "cpu"),
                      .memory_bytes = static_cast<std::int64_t>(number_in(sandbox, "memory") * kGiB),
                      .started = time_in(sandbox, "createdAt"),
                      .expires = time_in(sandbox, "autoDestroyAt"),
                      .is_ending = text_in(sandbox, "state") == "destroying"};
    if (instance.id.empty()) fail(Kind::unclear, "its reply has no id");
    return instance;
  }
};

}  // namespace

std::unique_ptr<Provider> make_daytona(const Executor& executor, Clock& clock, ProviderSettings settings) {
  return std::make_unique<Daytona>(executor, clock, std::move(settings));
}

}  // namespace sandfleet
