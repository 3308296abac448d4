#include "cli/commands/template/registry_access.hpp"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "core/base64.hpp"
#include "os/files.hpp"

namespace sandfleet {

RegistryAccess read_registry_access(const TemplateOptions& options) {
  RegistryAccess access{.insecure = options.insecure_registries};
  require(options.login.empty() || options.authfile.empty(), "give --login or --authfile, not both");
  if (!options.authfile.empty()) access.credentials = read_file(options.authfile);
  if (options.login.empty()) return access;

  // The flag names the registry, so that a Dockerfile cannot have the password sent to another.
  const std::size_t at = options.login.rfind('@');
  require(at != std::string::npos && at > 0 && at + 1 < options.login.size() && options.login.find(':') > at,
          "give --login as USER@REGISTRY, such as me@docker.io, and the password on standard input");
  require(::isatty(STDIN_FILENO) == 0, "--login takes the password from a pipe or a file on standard input");
  std::string password = read_all(STDIN_FILENO, "standard input");
  password.erase(password.find_last_not_of("\r\n") + 1);
  require(!password.empty(), "--login found no password on standard input");
  nlohmann::json file;
  file["auths"][options.login.substr(at + 1)]["auth"] = to_base64(options.login.substr(0, at) + ':' + password);
  access.credentials = file.dump();
  return access;
}

}  // namespace sandfleet
