#include <fmt/core.h>

#include "backends/cloud/providers.hpp"
#include "backends/cloud/rest_provider.hpp"
#include "core/base64.hpp"
#include "core/connect_frame.hpp"
#include "core/json_text.hpp"

namespace sandfleet {
namespace {

constexpr int kEnvdPort = 49983;

std::string path_of(const std::string& id) { return "/sandboxes/" + url_encoded(id); }

// E2B's REST API. Commands and files go to envd, E2B's agent in each sandbox.
class E2b final : public RestProvider {
 public:
  using RestProvider::RestProvider;

  [[nodiscard]] Duration life_step() const override { return std::chrono::seconds(1); }

  // The E2B template sets the real size. E2B's own templates have at least this much.
  [[nodiscard]] Instance likely_size(const Template& spec) const override {
    return {.vcpus = std::max(2.0, spec.limits.cpu), .memory_bytes = std::max(512 * kMiB, spec.limits.memory_bytes)};
  }

  Task<Instance> create(SandboxId id, const Template& spec, Duration life, std::stop_token stop) override {
    AsyncCall call = control("POST", "/v2/sandboxes");
    call.body = to_text({{"templateID", spec.image()},
                         {"timeout", whole_seconds(life)},
                         {"allow_internet_access", spec.has_providers_network()},
                         {"network", {{"allowPublicTraffic", false}}},
                         {"metadata", labels_for(id, spec)}});
    call.may_be_repeated = false;
    call.deadline = kCreateDeadline;
    const Json made = json_of_creation(co_await send(std::move(call), stop));
    Instance instance = read_instance(made);
    instance.url = envd_url(instance.id, text_in(made, "domain"));
    instance.headers = {"E2b-Sandbox-Id: " + instance.id, fmt::format("E2b-Sandbox-Port: {}", kEnvdPort),
                        "X-Access-Token: " + text_in(made, "envdAccessToken"),
                        "E2B-Traffic-Access-Token: " + text_in(made, "trafficAccessToken")};
    co_return instance;
  }

  Task<> renew(std::string id, Duration life, std::stop_token stop) override {
    AsyncCall call = control("POST", path_of(id) + "/timeout");
    call.body = to_text({{"timeout", whole_seconds(life)}});
    check(co_await send(std::move(call), stop));
  }

  Task<> remove(std::string id, std::stop_token stop) override {
    AsyncCall call = control("DELETE", path_of(id));
    check(co_await send(std::move(call), stop));
  }

  Task<std::optional<Instance>> find(std::string id, std::stop_token stop) override {
    const HttpReply reply = co_await send(control("GET", path_of(id)), stop);
    if (reply.status == 404) co_return std::nullopt;
    const Json sandbox = json_of(reply);
    Instance instance = read_instance(sandbox);
    std::ignore = read_labels(field(sandbox, "metadata"), instance);
    co_return instance;
  }

  Task<std::vector<Instance>> list(std::stop_token stop) override {
    // The `metadata` parameter holds a query string of its own. The label's name and value need no inner encoding.
    const std::string first_page = "/v2/sandboxes?limit=100&state=running,paused&metadata=" +
                                   url_encoded(fmt::format("{}={}", kInstallationLabel, settings().installation));
    std::vector<Instance> ours;
    std::string path = first_page;
    for (int page = 0; page < kMostPages; ++page) {
      HttpReply reply = co_await send(control("GET", path), stop);
      for (const Json& listed : json_of(reply)) {
        Instance instance = read_instance(listed);
        if (read_labels(field(listed, "metadata"), instance)) ours.push_back(std::move(instance));
      }
      const std::string& token = reply.headers["x-next-token"];
      if (token.empty()) co_return ours;
      path = first_page + "&nextToken=" + url_encoded(token);
    }
    fail(Kind::unclear, "its list of sandboxes does not end");
  }

  Task<CommandResult> execute(const Instance& instance, std::string script, Duration deadline,
                              std::stop_token stop) override {
    AsyncCall call = call_inside(instance, "/process.Process/Start", deadline);
    call.content_type = "application/connect+json";
    call.headers.emplace_back("Connect-Protocol-Version: 1");
    call.headers.push_back(fmt::format("Connect-Timeout-Ms: {}", kCommandTime.count() * 1000));
    call.body = connect_frame(
        to_text({{"process", {{"cmd", "/bin/sh"}, {"args", Json::array({"-c", script})}}}, {"stdin", false}}));
    const HttpReply reply = co_await send(std::move(call), std::move(stop));
    if (reply.status == 502 && reply.body.find("was not found") != std::string::npos) {
      fail(Kind::gone, "the sandbox was not found");
    }
    check(reply);
    co_return read_events(reply.body);
  }

 private:
  Task<> await_running(Instance& /*instance*/, const Template& /*spec*/, std::stop_token /*stop*/) override {
    co_return;
  }

  Task<> upload(const Instance& instance, std::vector<File> files, std::stop_token stop) override {
    AsyncCall call = call_inside(instance, "/files");
    for (const auto& [path, bytes] : files) call.form.push_back({"file", bytes, path});
    check(co_await send(std::move(call), std::move(stop)));
  }

  [[nodiscard]] AsyncCall control(std::string method, const std::string& path) const {
    return {.method = std::move(method),
            .url = settings().api_url + path,
            .headers = {"X-API-Key: " + key()},
            .deadline = kCallDeadline};
  }

  [[nodiscard]] std::string envd_url(const std::string& id, const std::string& domain) const {
    if (!settings().sandbox_url.empty()) return settings().sandbox_url;
    // If the API is self-hosted and names no domain, stay on that server: a missing setting must not send code to the
    // public cloud.
    const bool names_domain = !domain.empty() && !domain.ends_with(".invalid");
    if (!names_domain && settings().api_url != kE2bApiUrl) return settings().api_url;
    // All sandboxes share this host, and so one connection.
    if (!names_domain || domain == "e2b.app") return "https://sandbox.e2b.app";
    return fmt::format("https://{}-{}.{}", kEnvdPort, url_encoded(id), url_encoded(domain));
  }

  [[nodiscard]] Instance read_instance(const Json& sandbox) const {
    Instance instance{.id = text_in(sandbox, "sandboxID"),
                      .vcpus = number_in(sandbox, "cpuCount"),
                      .memory_bytes = static_cast<std::int64_t>(number_in(sandbox, "memoryMB") * kMiB),
                      .started = time_in(sandbox, "startedAt"),
                      .expires = time_in(sandbox, "endAt")};
    if (instance.id.empty()) fail(Kind::unclear, "its reply has no sandboxID");
    return instance;
  }

  [[nodiscard]] CommandResult read_events(std::string_view stream) const {
    CommandResult result;
    while (const auto frame = take_connect_frame(stream)) {
      const Json message = parse(frame->message);
      if (message.contains("error")) fail(Kind::unclear, text_in(message["error"], "message"));
      const Json& event = field(message, "event");
      for (const char* name : {"stdout", "stderr"}) {
        result.output += from_base64(text_in(field(event, "data"), name)).value_or("?");
      }
      if (!event.contains("end")) continue;
      result.exit_code = static_cast<int>(number_in(event["end"], "exitCode"));
      return result;
    }
    fail(Kind::unclear, "a command's reply was cut off");
  }
};

}  // namespace

std::unique_ptr<Provider> make_e2b(const Executor& executor, Clock& clock, ProviderSettings settings) {
  return std::make_unique<E2b>(executor, clock, std::move(settings));
}

}  // namespace sandfleet
