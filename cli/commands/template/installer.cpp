#include "cli/commands/template/installer.hpp"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <boost/algorithm/string/predicate.hpp>
#include <vector>

#include "os/argument_list.hpp"
#include "os/environment.hpp"
#include "os/error.hpp"
#include "os/trust_store.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr const char* kFolder = "/packages";

void append(Words& words, const Words& more) { words.insert(words.end(), more.begin(), more.end()); }

bool is_installers_setting(std::string_view entry) {
  const std::string_view name = entry.substr(0, entry.find('='));
  return name.starts_with("PIP_") || boost::istarts_with(name, "npm_config_") || boost::iends_with(name, "_proxy") ||
         name == "SSL_CERT_FILE" || name == "REQUESTS_CA_BUNDLE" || name == "NODE_EXTRA_CA_CERTS";
}

// Passes on the host's settings for pip and npm: the variables go into `environment`, and the files into bubblewrap's
// arguments, `words`.
void pass_settings(Words& words, Words& environment) {
  for (const char* path : {"/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/pip.conf", "/etc/npmrc"}) {
    append(words, {"--ro-bind-try", path, path});
  }
  for (const char* path : kTrustStorePaths) append(words, {"--ro-bind-try", path, path});
  const std::string home = environment_variable("HOME").value_or("/nowhere");
  for (const std::string file : {"/.config/pip/pip.conf", "/.pip/pip.conf", "/.npmrc"})
    append(words, {"--ro-bind-try", home + file, "/tmp" + file});
  for (char* const* each = environ; *each != nullptr; ++each) {
    if (!is_installers_setting(*each)) continue;
    const std::string& entry = environment.emplace_back(*each);
    const std::string value = entry.substr(entry.find('=') + 1);
    if (std::error_code error; value.starts_with('/') && fs::is_regular_file(value, error))
      append(words, {"--ro-bind", value, value});
  }
}

void run(std::string_view what, const Words& words, const Words& environment) {
  pid_t pid = 0;
  const int error =
      ::posix_spawnp(&pid, "bwrap", nullptr, nullptr, pointers_to(words).data(), pointers_to(environment).data());
  if (error != 0) throw std::system_error(error, std::generic_category(), "bwrap");
  int status = 0;
  checked(TEMP_FAILURE_RETRY(::waitpid(pid, &status, 0)), "waitpid");
  if (status != 0) throw std::runtime_error(fmt::format("{} failed, for the reason above", what));
}

// Runs `script` in bubblewrap, with `folder` writable at /packages and `shown` read-only at /source. The script's $1 is
// `source`, which is `shown` itself or a file in it.
void run_confined(std::string_view what, const std::string& script, const fs::path& source, const fs::path& shown,
                  const fs::path& folder, bool has_network) {
  Words words{"bwrap", "--unshare-all",     "--unshare-user", "--uid",  "1000",  "--gid", "1000", "--cap-drop",
              "ALL",   "--die-with-parent", "--new-session",  "--proc", "/proc", "--dev", "/dev", "--tmpfs",
              "/tmp"};
  for (const char* path : {"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"})
    append(words, {"--ro-bind-try", path, path});
  append(words, {"--ro-bind", shown, "/source", "--bind", folder, kFolder, "--chdir", kFolder});
  Words environment{"PATH=/usr/local/bin:/usr/bin:/bin", "HOME=/tmp", "LANG=C.UTF-8"};
  if (has_network) {
    words.emplace_back("--share-net");
    pass_settings(words, environment);
  }
  // Sandboxes have another uid, and must be able to read it all.
  append(words, {"--", "sh", "-ec", script + "; chmod -R u+rwX,go+rX,go-w,a-s /packages", "sh",
                 source == shown ? "/source" : "/source" / source.filename()});
  run(what, words, environment);
}

}  // namespace

void install_python_packages(const fs::path& requirements, const fs::path& folder) {
  run_confined(
      "pip",
      R"(cd /source; python3 -m pip install --disable-pip-version-check --no-input --no-cache-dir --target /packages/python -r "$1")",
      requirements, requirements.parent_path(), folder, /*has_network=*/true);
}

void install_node_packages(const fs::path& package_json, const fs::path& folder) {
  // npm's links to `file:` dependencies would lead nowhere in a sandbox, so --install-links copies them.
  run_confined("npm",
               R"(mkdir /tmp/project; cd /tmp/project; for each in /source/*; do ln -s "$each"; done
                  rm -f node_modules package.json package-lock.json; cp "$1" package.json
                  [ ! -f /source/package-lock.json ] || cp /source/package-lock.json .
                  npm install --omit=dev --install-links --no-audit --no-fund --no-update-notifier --cache /tmp/cache
                  mkdir -p node_modules; mv node_modules /packages)",
               package_json, package_json.parent_path(), folder, /*has_network=*/true);
}

void unpack_root(const fs::path& archive, const fs::path& folder) {
  run_confined("tar",
               R"(tar -x --no-same-owner --delay-directory-restore --anchored --exclude=dev --exclude=./dev -f "$1")",
               archive, archive, folder, /*has_network=*/false);
}

}  // namespace sandfleet
