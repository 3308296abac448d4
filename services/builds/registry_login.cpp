#include "services/builds/registry_login.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/base64.hpp"
#include "core/json_text.hpp"
#include "images/reference.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostReplyBytes = 32 * kKiB;

// Returns USER:PASSWORD in base64. The keys go in by standard input, as the host can see a sandbox's command lines.
Task<std::string> ask_amazon(AwsKeys keys, std::string url, Sandbox& builder, std::stop_token stop) {
  const std::stop_callback on_stop(stop, [&builder] { builder.kill(); });
  const ProcessSpec curl{.argv = {"curl", "--silent", "--show-error", "--max-time", "30", "--config", "-",
                                  "--aws-sigv4", fmt::format("aws:amz:{}:ecr", keys.region), "--header",
                                  "Content-Type: application/x-amz-json-1.1", "--header",
                                  "X-Amz-Target: AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken", "--data",
                                  "{}", "--url", url}};
  const std::unique_ptr<Process> process = builder.start(curl);
  process->write_input(fmt::format("user = \"{}:{}\"\n", keys.key_id, keys.secret));
  process->close_input();
  std::string printed;
  while (printed.size() < kMostReplyBytes) {
    const ProcessEvent event = co_await process->next_event();
    if (!std::holds_alternative<Output>(event)) break;
    printed += std::get<Output>(event).bytes;
  }
  const nlohmann::json::json_pointer token("/authorizationData/0/authorizationToken");
  const OrRefusal<nlohmann::json> reply = parse_json(printed);
  if (reply && reply->contains(token)) co_return reply->at(token).get<std::string>();
  throw std::runtime_error(fmt::format("AWS gave no login for its registry: {:.500}", printed));
}

}  // namespace

Task<std::string> registry_login(const BuildPlan& plan, Environment env, Sandbox& builder, std::stop_token stop) {
  std::string login;
  if (!plan.registry_user.empty()) login = to_base64(plan.registry_user + ':' + plan.registry_password);
  if (const std::optional<AwsKeys> keys = plan.aws_keys) {
    const std::string usual_url = fmt::format("https://api.ecr.{}.amazonaws.com/", keys->region);
    const std::string url = env.try_emplace("AWS_ENDPOINT_URL_ECR", usual_url).first->second;
    login = co_await ask_amazon(*keys, url, builder, std::move(stop));
  }
  nlohmann::json file;
  file["auths"] = nlohmann::json::object();
  if (!login.empty()) file["auths"][parse_registry_reference(plan.image).registry]["auth"] = login;
  co_return file.dump();
}

}  // namespace sandfleet
