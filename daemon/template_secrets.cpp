#include "daemon/template_secrets.hpp"

#include <fmt/core.h>

#include <boost/algorithm/string/trim.hpp>

#include "core/base64.hpp"
#include "net/certificate_authority.hpp"
#include "os/environment.hpp"
#include "services/tools/secret_forms.hpp"
#include "services/tools/templating.hpp"

namespace sandfleet {
namespace {

// Throws std::invalid_argument.
std::string read_secret(const Config& config, const std::string& name) {
  const auto is_its_key = [&name](const CloudConfig& cloud) { return cloud.provider.key_variable == name; };
  if (name == "SANDFLEET_API_KEY" || std::ranges::any_of(config.clouds, is_its_key))
    throw std::invalid_argument(fmt::format("has {}, which is the daemon's own", name));
  // A secret that came from a file often ends with a line's end.
  std::string value = boost::trim_copy(environment_variable(name.c_str()).value_or(""));
  if (value.empty()) throw std::invalid_argument(fmt::format("needs {}, which the daemon's environment lacks", name));
  return value;
}

void fill(const Config& config, Credential& credential) {
  SecretForms forms;
  const auto filled = [&](const std::string& text, bool is_basic) {
    std::string value = fill_secrets(text, [&](const std::string& name) {
      std::string secret = read_secret(config, name);
      if (secret.size() >= kLeastFormBytes) forms.add(secret);
      return secret;
    });
    const bool has_secret = value != text;
    if (is_basic) value = to_base64(value);
    if (has_secret && value.size() >= kLeastFormBytes) forms.exact.push_back(value);
    return is_basic ? "Basic " + value : value;
  };
  for (auto& [name, value] : credential.headers) value = filled(value, /*is_basic=*/false);
  for (const auto& [name, login] : std::exchange(credential.basic_headers, {}))
    credential.headers[name] = filled(login, /*is_basic=*/true);
  for (const auto& [name, value] : credential.headers) check_credential_header(name, value);
  credential.masked = std::move(forms.exact);
}

}  // namespace

std::vector<Template> templates_with_secrets(const Config& config, const DataFolder& folder) {
  std::vector<Template> templates = config.templates;
  std::shared_ptr<CertificateAuthority> signer;
  for (Template& spec : templates) {
    if (!spec.credentials) continue;
    if (!signer) signer = std::make_shared<CertificateAuthority>(folder.read_or_create_authority());
    spec.signer = signer;
    spec.authority = signer->certificate();
    for (auto& [host, credential] : *spec.credentials) {
      try {
        fill(config, credential);
      } catch (const std::invalid_argument& error) {
        spec.fault = fmt::format("its credential for {} {}", host, error.what());
      }
    }
  }
  return templates;
}

}  // namespace sandfleet
