#include "backends/channel/standby.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "core/egress_rules.hpp"

namespace sandfleet {
namespace {

// Some programs read the lower-case names, and others the upper-case names.
Environment proxy_variables(const Template& spec) {
  const std::string proxy = fmt::format("http://127.0.0.1:{}", layout::kProxyPort);
  const std::string direct = EgressRules(spec.network).own_loopback();
  return {{"http_proxy", proxy}, {"HTTP_PROXY", proxy}, {"https_proxy", proxy},     {"HTTPS_PROXY", proxy},
          {"no_proxy", direct},  {"NO_PROXY", direct},  {"NODE_USE_ENV_PROXY", "1"}};
}

}  // namespace

std::string home_of(const Template& spec) { return spec.work_folder.starts_with("/home/") ? spec.work_folder : "/tmp"; }

Environment guest_environment(const Template& spec) {
  // Numeric libraries would start a thread for each core of the host, and be throttled together.
  const std::string threads = std::to_string(std::lround(std::ceil(spec.limits.cpu)));
  Environment environment = spec.env;
  environment.insert({{"HOME", home_of(spec)},
                      {"USER", "user"},
                      {"LANG", "C.UTF-8"},
                      {"PYTHONUNBUFFERED", "1"},  // Output written before a timeout must not be lost in a buffer.
                      {"MPLBACKEND", "Agg"},
                      {"OMP_NUM_THREADS", threads},
                      {"OPENBLAS_NUM_THREADS", threads},
                      {"MKL_NUM_THREADS", threads},
                      {"NUMEXPR_NUM_THREADS", threads}});
  if (!spec.network.empty())
    environment.insert({{"PIP_BREAK_SYSTEM_PACKAGES", "1"},
                        {"PIP_DISABLE_PIP_VERSION_CHECK", "1"},
                        {"NPM_CONFIG_UPDATE_NOTIFIER", "false"}});
  if (spec.has_proxy()) environment.merge(proxy_variables(spec));
  if (spec.authority.empty()) return environment;
  environment.emplace("NODE_EXTRA_CA_CERTS", layout::kAuthority);
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO",
                           "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE"})
    environment.emplace(name, layout::kAllAuthorities);
  return environment;
}

std::vector<std::string> standby_arguments(const Template& spec, std::string_view payload_folder) {
  const std::string& interpreter = spec.command.front();
  switch (spec.runtime) {
    case Runtime::python: {
      std::vector<std::string> command{interpreter, layout::moved(layout::kPythonRunner, payload_folder), "fresh"};
      command.insert(command.end(), spec.preload.begin(), spec.preload.end());
      return command;
    }
    case Runtime::node:
      // Node cannot see its cgroup, and would size its heap for the whole host.
      return {fmt::format("SANDFLEET_PRELOAD={}", fmt::join(spec.preload, " ")),
              interpreter,
              fmt::format("--max-old-space-size={}", spec.limits.memory_bytes / kMiB),
              "--require",
              layout::moved(layout::kNodeRunner, payload_folder),
              spec.main_file};
    case Runtime::bash:
      return {fmt::format("BASH_ENV={}", layout::moved(layout::kBashRunner, payload_folder)), interpreter,
              spec.main_file};
    case Runtime::command:
      break;
  }
  return {};
}

}  // namespace sandfleet
