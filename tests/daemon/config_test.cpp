#include "daemon/config/config.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <stdexcept>

namespace sandfleet {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsEmpty;
using testing::StartsWith;

Template template_in(std::string_view text, std::string_view name) {
  for (const Template& spec : parse_config(text, "fleet.toml").templates) {
    if (spec.name == name) return spec;
  }
  throw std::out_of_range("no such template");
}

std::string error_of(std::string_view text) try {
  std::ignore = parse_config(text, "fleet.toml");
  return "accepted";
} catch (const std::runtime_error& error) {
  return error.what();
}

TEST(Backends, OfEveryKindHaveTheirPartOfTheConfig) {
  for (const BackendKind& kind : kBackendKinds) {
    const std::string name(kind.name);
    const Config config = parse_config("backends." + name + " = {}\nplacement.committed_hosts = 1", "fleet.toml");
    EXPECT_TRUE(config.isolation.contains(name)) << name;
    EXPECT_EQ(config.clouds.size(), kind.billing == Billing::provider ? 1 : 0) << name;
  }
}

TEST(Config, SetsWhatIsStatedAndKeepsTheRest) {
  const Config config = parse_config(R"(
    server = {listen = "127.0.0.1:9000", drain_s = 0.5}
    queue = {max_length = 7, max_mib = 3}
    host = {max_sandboxes = 9, memory_mib = 8192, overcommit = 4, usd_per_hour = 0}
    ledger = {synchronous = "full"})",
                                     "fleet.toml");
  EXPECT_EQ(config.listen, "127.0.0.1:9000");
  EXPECT_EQ(config.drain_time, 500ms);
  EXPECT_THAT(config.queue, FieldsAre(7, 3 * kMiB, QueueLimits().wait));
  EXPECT_THAT(config.capacity.total, FieldsAre(9, 8 * kGiB));
  EXPECT_EQ(config.capacity.overcommit, 4);
  EXPECT_EQ(config.host_usd_per_hour, 0.0);
  EXPECT_TRUE(config.sync_every_commit);
  EXPECT_EQ(config.templates.size(), built_in_templates().size());
}

TEST(Config, ExtendsTemplatesAsTheFileHasChangedThemInAnyOrder) {
  constexpr std::string_view kText = R"(
    [templates.a]
    extends = "b"
    cpu = 2
    env = {OWN = "a", SHARED = "a"}
    [templates.b]
    extends = "shell"
    enabled = false
    env = {INHERITED = "b", SHARED = "b"}
    [templates.shell]
    memory_mib = 64)";
  const Template spec = template_in(kText, "a");
  EXPECT_THAT(spec.command, ElementsAre("bash", "main.sh"));
  EXPECT_EQ(spec.limits.timeout, 15s);
  EXPECT_EQ(spec.limits.memory_bytes, 64 * kMiB);
  EXPECT_EQ(spec.limits.cpu, 2);
  EXPECT_EQ(spec.env, (Environment{{"INHERITED", "b"}, {"OWN", "a"}, {"SHARED", "a"}}));
  EXPECT_THROW(template_in(kText, "b"), std::out_of_range);
  EXPECT_EQ(template_in(kText, "shell").limits.cpu, 0.25);
}

TEST(Config, DropsThePreloadsOfAnotherRuntime) {
  const Template spec = template_in(R"(templates.x = {extends = "python", runtime = "node"})", "x");
  EXPECT_THAT(spec.preload, IsEmpty());
  EXPECT_EQ(spec.main_file, "main.js");
}

TEST(Config, LetsAnInheritedWarmBoundGiveWay) {
  EXPECT_EQ(template_in("templates.python.warm_max = 0", "python").warm_min, 0);
  EXPECT_EQ(template_in("templates.python.warm_min = 500", "python").warm_max, 500);
}

TEST(Config, LaysPricesOverTheCatalogueWithTheirOrigin) {
  const Catalogue prices = parse_config(R"(
    prices.host = "rack"
    prices.hosts.rack = {vcpus = 64, memory_gib = 256, usd_per_hour = 0.1, upfront_usd = 9000}
    [prices.providers.e2b]
    usd_per_vcpu_second = 0.00001
    source = "contract"
    date = "2026-07"
    plans.pro.max_sandboxes = 250)",
                                        "fleet.toml")
                               .prices;
  const CloudPrice& e2b = prices.clouds.front();
  EXPECT_THAT(e2b.usd_per_vcpu_second, FieldsAre(0.00001, FieldsAre("config: contract", "2026-07")));
  EXPECT_EQ(e2b.usd_per_gib_second.value, built_in_catalogue().clouds.front().usd_per_gib_second.value);
  EXPECT_EQ(e2b.plans.at(1).max_sandboxes.value, 250);
  EXPECT_EQ(prices.hosts.front().upfront_usd.value, 9000);
}

TEST(Config, NamesTheFileLineAndKeyOfAnError) {
  const struct {
    const char* text;
    std::string error;
  } cases[] = {
      {"\n[server", "2: "},
      {"\n\n[sever]", "3: sever: unknown key"},
      {"queue = 3", "1: queue: must be a table"},
      {"[server]\nlisten = 80", "2: server.listen: must be a string"},
      {"[queue]\nmax_length = 0", "2: queue.max_length: must be a whole number"},
      {"[server]\nname = \"Blue\"", "2: server.name: must be up to 16"},
      {"[backends.kubernetes]\ntolerations = [\"a=b:Never\"]", "2: backends.kubernetes.tolerations: each is KEY"},
      {"[backends.kubernetes]\ntolerations = [\"a = b\"]", "2: backends.kubernetes.tolerations: each is KEY"},
      {"[backends.kubernetes]\nnode_selector = {a = 'b c'}", "2: backends.kubernetes.node_selector: \"a=b c\" is not"},
      {"[backends.kubernetes]\nnamespace = 'My_pods'", "2: backends.kubernetes.namespace: is not a namespace's"},
      {"[backends.kubernetes]\nmax_pod_life_s = 86400", "2: backends.kubernetes.max_pod_life_s: must be at least"},
      {"[queue]\nmax_length = 1.5", "2: queue.max_length: must be a whole number"},
      {"[host]\novercommit = nan", "2: host.overcommit: must be a number"},
      {"[ledger]\nsynchronous = 'off'", "2: ledger.synchronous: must be one of"},
      {"[costs]\ntimezone = 'Berlin'", "2: costs.timezone: "},
      {"[costs]\nops_usd_per_month = -1", "2: costs.ops_usd_per_month: "},
      {"[prices]\nhost = 'x'", "2: prices.host: the catalogue has none"},
      {"[prices.hosts.x]\nvcpus = 1", "1: prices.hosts.x.memory_gib: is required"},
      {"[prices.providers.e2b]\nplan = 'x'", "2: prices.providers.e2b.plan: "},
      {"[templates.python]\nbackends = ['local', 'local']", "2: templates.python.backends: "},
      {"[templates.python]\nbackends = []", "2: templates.python.backends: "},
      {"[templates.python]\nimage.daytona = \"a\\nRUN b\"", "2: templates.python.image.daytona: must be one word"},
      {"[backends.e2b]\n[placement]", "2: placement.committed_hosts: is required"},
      {"[templates.python]\nbackends = ['daytona']", " placement.committed_hosts: is required"},
      {"[backends.e2b]\napi_url = 'api.e2b.app'", "2: backends.e2b.api_url: "},
      {"[backends.e2b]\napi_key_env = 'e2b_0000000000000000000000000000000000000000'", "2: backends.e2b.api_key_env: "},
      {"[backends.docker]\nhost = 'tcp://engine:2376'", "2: backends.docker.host: tcp:// needs cert_path"},
      {"[placement]\nlocal_share = 50", "2: placement.local_share: "},
      {"[budget]\nusd_per_day = 5", "2: budget.usd_per_day: unknown key"},
      {"[tools.new]", "1: tools.new.effects: is required"},
      {"[tools.new]\neffects = ['reads']", "2: tools.new.effects: there is no"},
      {"[tools.new]\neffects = []", "2: tools.new.effects: a tool with none is an HTTP call"},
      {"[tools.run_python]\neffects = []", "2: tools.run_python.effects: a tool with none"},
      {"[tools.new]\ntemplate = 'shell'\neffects = ['writes_files']", "3: tools.new.effects: without executes_code"},
      {"[tools.new]\neffects = ['browses']\nurl = 'https://a/'", "3: tools.new.url: is for a direct call"},
      {"[tools.new]\neffects = []\nurl = 'https://{host}/a'", "3: tools.new.url: its host"},
      {"[tools.new]\neffects = []\nurl = 'https://a.example{b}'", "3: tools.new.url: its host"},
      {"[tools.new]\neffects = []\nurl = 'https://a/?{b}=1'", "3: tools.new.url: an argument may be"},
      {"[tools.new]\neffects = []\nurl = 'file:///{b}'", "3: tools.new.url: must begin"},
      {"[tools.new]\neffects = []\nurl = 'https://a/?k=${SANDFLEET_API_KEY}'", "3: tools.new.url: SANDFLEET_API_KEY"},
      {"[tools.new]\neffects = []\nurl = 'https://a/'\nmethod = 'DELETE'", "4: tools.new.method: "},
      {"[tools.new]\neffects = []\nurl = 'https://a/'\nschema.requried = ['a']", "4: tools.new.schema: the keyword"},
      {"[tools.new]\neffects = []\nurl = 'https://a/{b}'\nschema.properties.b = {}",
       "4: tools.new.schema: must have b"},
      {"[tools.run_shell]\ncommand = ['bash', '-o', 'pipefail', '-c', '{text}']",
       "2: tools.run_shell.command: {text} would be run"},
      {"[tools.run_shell]\ncommand = ['env', 'A=b', 'python3.11', '-c', '{text}']",
       "2: tools.run_shell.command: {text} would be run"},
      {"[tools.run_shell]\ncommand = ['timeout', '5', '{text}']", "2: tools.run_shell.command: {text} would be run"},
      {"[tools.run_shell]\ncommand = ['bash', '-c', '{text}']", "2: tools.run_shell.command: {text} would be run"},
      {"[tools.run_shell]\ncommand = ['cat', '--file={name}']", "2: tools.run_shell.command: a placeholder"},
      {"[tools.run_python]\nsecrets = ['TOKEN']", "2: tools.run_python.secrets: masking cannot hide"},
      {"[tenants.acme]\ntemplates = ['pyhton']", "2: tenants.acme.templates: there is none"},
      {"[templates.python]\nnetwork = 'all'", "2: templates.python.network: must be one of"},
      {"[templates.python]\nnetwork = ['https://pypi.org']", "2: templates.python.network: "},
      {"[templates.python.mounts]\n'/usr/lib' = '/srv'", "2: templates.python.mounts./usr/lib: /usr is the sandbox's"},
      {"[server]\ntls_key = 'key.pem'", "2: server.tls_key: "},
      {"[backends.local]\nuid = 1", "2: backends.local.uid: unknown key"},
      {"[backends.local]\nsandbox_uid = 0", "2: backends.local.sandbox_uid: "},
      {"[templates.python]\ncpu = 1\nmemory = 1", "3: templates.python.memory: unknown key"},
      {"[templates.python]\npreload = ['a', 1]", "2: templates.python.preload: must be a list of strings"},
      {"[templates.python]\nwarm_max = 1\nwarm_min = 2", "3: templates.python.warm_min: is above warm_max"},
      {"[templates.python]\nisolation = 'vm'", "2: templates.python.isolation: "},
      {"[templates.python.env]\n1A = ''", "2: templates.python.env.1A: "},
      {"[templates.'a/b']", "1: templates.a/b: "},
      {"\n[templates.x]\ncpu = 1", "2: templates.x: a new template needs"},
      {"[templates.x]\nextends = 'y'", "2: templates.x.extends: there is no template"},
      {"[templates.x]\nextends = 'y'\n[templates.y]\nextends = 'x'", "2: templates.x.extends: leads back"},
      {"[templates.x]\ncommand = ['ruby']", "1: templates.x.main_file: is required"},
      {"[templates.x]\ncommand = ['ruby']\nmain_file = '../a'", "3: templates.x.main_file: must be a plain"},
  };
  for (const auto& [text, error] : cases) EXPECT_THAT(error_of(text), StartsWith("fleet.toml:" + error));
}

}  // namespace
}  // namespace sandfleet
