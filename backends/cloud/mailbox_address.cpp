#include "backends/cloud/mailbox_address.hpp"

#include <nlohmann/json.hpp>

#include "core/base64.hpp"
#include "core/json_text.hpp"
#include "guest/sealed_message.hpp"

namespace sandfleet {

std::string MailboxAddress::to_handle(const ProviderSettings& settings) const {
  return to_text({{"installation", settings.installation},
                  {"api_url", settings.api_url},
                  {"id", instance.id},
                  {"url", instance.url},
                  {"headers", instance.headers},
                  {"work_folder", folders.work},
                  {"payload_folder", folders.payload},
                  {"key", to_base64(key)},
                  {"secret", secret}});
}

std::optional<MailboxAddress> MailboxAddress::from_handle(const std::string& handle,
                                                          const ProviderSettings& settings) try {
  const nlohmann::json fields = nlohmann::json::parse(handle);
  const auto text = [&fields](const char* name) { return fields.at(name).get<std::string>(); };
  if (text("installation") != settings.installation || text("api_url") != settings.api_url) return std::nullopt;
  MailboxAddress address{.instance = {.id = text("id"), .url = text("url")},
                         .folders = {text("work_folder"), text("payload_folder")},
                         .key = from_base64(text("key")).value_or(""),
                         .secret = text("secret")};
  fields.at("headers").get_to(address.instance.headers);
  if (address.key.size() != kMessageKeyBytes) return std::nullopt;
  return address;
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

}  // namespace sandfleet
