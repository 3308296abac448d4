#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/backend_kinds.hpp"
#include "core/bytes.hpp"
#include "core/credentials.hpp"
#include "core/time.hpp"

namespace sandfleet {

using Environment = std::map<std::string, std::string>;

// Which runner waits in a warm sandbox. With `command` there is none, and the command starts with the run.
enum class Runtime : std::uint8_t { python, node, bash, command };

// What stands between a sandbox and the machine, weakest first.
enum class Isolation : std::uint8_t { container, gvisor, vm };

inline constexpr std::array<std::string_view, 3> kIsolationNames{"container", "gvisor", "vm"};

// Where a sandbox's work folder is. Only a worker with root has disks.
enum class Storage : std::uint8_t { memory, disk, disk_if_possible };

// Whether a sandbox can write anywhere, in a layer on its disk, and has a root user. Only a worker with root can give
// that. Records hold these numbers.
enum class WritableRoot : std::uint8_t { no, yes, if_possible };

struct Limits {
  Duration timeout = std::chrono::seconds(30);
  std::int64_t memory_bytes = 256 * kMiB;
  double cpu = 0.5;
  std::int64_t output_bytes = 1'000'000;
  std::int64_t disk_bytes = 64 * kMiB;     // For the files in memory.
  std::int64_t on_disk_bytes = 10 * kGiB;  // For a work folder on disk.
  int files = 16'384;
  int processes = 128;
  int open_files = 1024;
  int terminals = 8;

  bool operator==(const Limits&) const = default;
};

inline constexpr double kDefaultHitTarget = 0.99;
inline constexpr double kLeastHitTarget = 0.5;
inline constexpr double kMostHitTarget = 0.9999;
inline constexpr int kMostWarm = 100'000;

struct Mount {
  std::string source;  // On the host.
  std::string target;
  bool is_writable = false;

  bool operator==(const Mount&) const = default;
};

class CertificateAuthority;

// What a sandbox contains and may do.
struct Template {
  std::string name;
  Runtime runtime = Runtime::command;
  std::vector<std::string> command;  // Runs `main_file`. For a runtime: its interpreter and that file.
  std::string main_file;
  std::vector<std::string> preload;
  bool zygote = true;
  std::vector<std::string> prepare;
  Environment env;
  std::vector<std::string> backends{"local"};  // The backends that the config names and that meet `isolation`.
  std::string backend = "local";               // Each pool has a copy of the template, with its own backend here.
  Isolation isolation = Isolation::container;
  std::map<std::string, std::string> images;  // By backend.
  std::string work_folder = "/work";
  Storage storage = Storage::memory;
  WritableRoot writable_root = WritableRoot::no;
  std::string user = "user";   // With a writable root: who programs run as, in the form of a Dockerfile's USER.
  std::string shell = "bash";  // Runs a command that is given as a script.
  // With a writable root: root may make mounts in namespaces of its own, and has a plain folder of its disk at
  // /var/lib/containers. Only for the sandbox in which an image is built.
  bool is_builder = false;
  std::string root;      // A folder of the host that stands in for its /usr and the made-up /etc.
  std::string packages;  // A folder of the host with `python` and `node_modules` in it.
  std::vector<Mount> mounts;
  std::vector<std::string> network;  // Entries of EgressRules. Empty for none.
  // Set if its sandboxes trust the daemon's authority, which has the certificate `authority` and signs as `signer`.
  // Only the certificate is ever stored, or sent to a worker.
  std::optional<Credentials> credentials;
  std::string authority;
  std::shared_ptr<CertificateAuthority> signer;
  std::vector<std::string> needs;  // Programs besides `command` without which the template is unavailable.
  std::string fault;               // If set, why it is unavailable: an unsafe mount, or a missing secret.
  // Only in a snapshot's pool: the name of the saved files that each sandbox starts from. With `restored_bytes`, their
  // processes are restored too, and take about that much memory.
  std::string snapshot;
  std::int64_t restored_bytes = 0;
  bool is_for_build = false;  // A tenant's build has made up this template, for one sandbox of its own.
  // Whether the system is that of a template which a tenant has built, and so not that of the config's `name`. If it
  // has an image, `layer_bytes` has the size of each layer by its digest, for the tenant's quota.
  bool is_built_by_tenant = false;
  std::map<std::string, std::int64_t> layer_bytes;
  Limits limits;
  Duration start_timeout = std::chrono::seconds(60);
  int warm_min = 1;
  int warm_max = 32;
  int cloud_warm_min = 0;  // An idle sandbox costs a thousand times more in a cloud, so none is kept unasked.
  double hit_target = kDefaultHitTarget;

  // The image for `backend`, or empty if the template names none.
  [[nodiscard]] std::string image() const {
    auto found = images.find(backend);
    if (found == images.end()) found = images.find(std::string(kind_of(backend).fallback_image_of));
    return found == images.end() ? "" : found->second;
  }

  // "Host" here is any of the operator's own machines. A template that may use both is placed by cost.
  [[nodiscard]] bool may_use_cloud() const { return std::ranges::any_of(backends, is_billed_by_provider); }
  [[nodiscard]] bool may_use_host() const { return !std::ranges::all_of(backends, is_billed_by_provider); }
  [[nodiscard]] bool is_movable() const { return may_use_cloud() && may_use_host(); }

  // A sandbox that may reach the whole internet uses its provider's network. Any other network goes through our proxy.
  [[nodiscard]] bool has_providers_network() const {
    return kind_of(backend).has_own_internet && network == std::vector<std::string>{"public"};
  }
  [[nodiscard]] bool has_proxy() const { return !network.empty() && !has_providers_network(); }
  // Whether its programs are those of an image or of a `root` folder, and not the host's.
  [[nodiscard]] bool has_own_system() const { return !root.empty() || !image().empty(); }
  // Whether its pool comes and goes. Such a pool has no base of its own.
  [[nodiscard]] bool has_passing_pool() const { return !snapshot.empty() || is_for_build; }
  [[nodiscard]] bool has_only_saved_files() const { return !snapshot.empty() && restored_bytes == 0; }
  [[nodiscard]] bool needs_host_folders() const { return !root.empty() || !packages.empty(); }

  bool operator==(const Template&) const = default;
};

// Whether the two differ only in settings of the pool or of each run, so that a sandbox of one serves for the other.
[[nodiscard]] bool make_same_sandboxes(Template one, const Template& other);

// Sets the runtime with its usual interpreter and main file.
void use_runtime(Template& spec, Runtime runtime);

[[nodiscard]] std::vector<Template> built_in_templates();

// Whether `name` can name a template, a tool or a tenant: up to 64 letters, digits, '.', '_' and '-'.
[[nodiscard]] bool is_plain_name(std::string_view name);

[[nodiscard]] bool is_variable_name(std::string_view name);

// Whether a runtime reads the variable only when it starts. A warm runtime would ignore it if it were set for one run.
[[nodiscard]] bool is_read_only_at_start(std::string_view variable);

}  // namespace sandfleet
