#include "backends/kubernetes/pod_spec.hpp"

#include <fmt/core.h>

#include <boost/algorithm/string/replace.hpp>
#include <cmath>
#include <nlohmann/json.hpp>

#include "backends/channel/standby.hpp"
#include "backends/kubernetes/pod_files.hpp"
#include "core/digest.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;

// Escapes $, because Kubernetes would expand $(NAME) in a command or a variable.
std::string as_text(const std::string& text) { return boost::replace_all_copy(text, "$", "$$"); }

Json container(const char* name, const std::string& image, const Template& spec, const PodIdentity& identity) {
  const Json size{{"cpu", fmt::format("{}m", std::lround(spec.limits.cpu * 1000))},
                  {"memory", std::to_string(spec.limits.memory_bytes)}};
  return {{"name", name},
          {"image", image},
          {"resources", {{"requests", size}, {"limits", size}}},
          {"terminationMessagePolicy", "FallbackToLogsOnError"},
          {"securityContext",
           {{"runAsUser", identity.uid},
            {"runAsGroup", identity.uid},
            {"allowPrivilegeEscalation", false},
            {"readOnlyRootFilesystem", true},
            {"capabilities", {{"drop", Json::array({"ALL"})}}}}}};
}

Json init_container(const Template& spec, const KubernetesSettings& settings, const PodIdentity& identity) {
  Json init = container("guest", settings.guest_image, spec, identity);
  init["command"] = Json::array({"sandfleet", "pod-init", pod_files_digest()});
  init["volumeMounts"] = Json::array(
      {{{"name", "guest"}, {"mountPath", layout::kPayload}}, {{"name", "scratch"}, {"mountPath", kScratchVolume}}});
  return init;
}

Json sandbox_container(const Template& spec, const PodIdentity& identity) {
  Json sandbox = container("sandbox", spec.image(), spec, identity);
  // guest/pod/main.cpp lists the arguments. The file size limit is for /dev/termination-log, which is on the node's
  // disk. It is above the volume's size, so that other files hit the volume's limit first.
  sandbox["command"] = Json::array({layout::kPodGuest, sha256(identity.secret), identity.key_share,
                                    std::to_string(whole_seconds(spec.start_timeout)),
                                    std::to_string(spec.limits.processes), std::to_string(spec.limits.open_files),
                                    std::to_string(spec.limits.disk_bytes + kMiB), spec.has_proxy() ? "1" : "0"});
  for (const std::string& word : standby_arguments(spec)) sandbox["command"].push_back(as_text(word));
  for (const auto& [name, value] : guest_environment(spec))
    sandbox["env"].push_back({{"name", name}, {"value", as_text(value)}});
  sandbox["workingDir"] = spec.work_folder;
  const auto scratch = [](const char* part, const std::string& place) {
    return Json{{"name", "scratch"}, {"subPath", part}, {"mountPath", place}};
  };
  sandbox["volumeMounts"] = Json::array({{{"name", "guest"}, {"mountPath", layout::kPayload}, {"readOnly", true}},
                                         scratch("work", spec.work_folder),
                                         scratch("tmp", "/tmp"),
                                         scratch("shm", "/dev/shm")});
  return sandbox;
}

void add_operators_choices(const KubernetesSettings& settings, Json& pod) {
  if (!settings.runtime_class.empty()) pod["runtimeClassName"] = settings.runtime_class;
  pod["nodeSelector"] = settings.node_selector;
  for (const auto& [key, value, effect] : settings.tolerations) {
    pod["tolerations"].push_back(
        {{"key", key}, {"operator", value.empty() ? "Exists" : "Equal"}, {"value", value}, {"effect", effect}});
  }
  for (const std::string& name : settings.pull_secrets) pod["imagePullSecrets"].push_back({{"name", name}});
}

}  // namespace

Json pod_spec(const Template& spec, const KubernetesSettings& settings, const PodIdentity& identity) {
  const Json scratch{{"medium", "Memory"}, {"sizeLimit", std::to_string(spec.limits.disk_bytes)}};
  Json pod{{"restartPolicy", "Never"},
           {"activeDeadlineSeconds", whole_seconds(settings.longest_life)},
           // With 0, the pod would be reported gone before the node had ended it.
           {"terminationGracePeriodSeconds", 1},
           {"automountServiceAccountToken", false},
           {"enableServiceLinks", false},
           {"hostname", "sandbox"},
           {"dnsPolicy", "None"},
           {"dnsConfig", {{"nameservers", Json::array({"127.0.0.1"})}}},
           {"securityContext", {{"runAsNonRoot", true}, {"seccompProfile", {{"type", "RuntimeDefault"}}}}},
           {"initContainers", Json::array({init_container(spec, settings, identity)})},
           {"containers", Json::array({sandbox_container(spec, identity)})},
           {"volumes", Json::array({{{"name", "guest"}, {"emptyDir", Json::object()}},
                                    {{"name", "scratch"}, {"emptyDir", scratch}}})}};
  add_operators_choices(settings, pod);
  Json annotations = settings.annotations;
  annotations["sandfleet.template"] = spec.name;  // An annotation, as not every template's name is a valid label.
  const Json labels{{kPodOwnerLabel, settings.installation}, {"app.kubernetes.io/name", "sandfleet-sandbox"}};
  return {{"apiVersion", "v1"},
          {"kind", "Pod"},
          {"metadata", {{"name", identity.name}, {"labels", labels}, {"annotations", annotations}}},
          {"spec", pod}};
}

}  // namespace sandfleet
