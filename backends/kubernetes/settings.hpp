#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/time.hpp"

namespace sandfleet {

// A Kubernetes toleration. An empty field matches anything.
struct Toleration {
  std::string key;
  std::string value;
  std::string effect;
};

// docs/kubernetes.md describes each setting.
struct KubernetesSettings {
  std::string api_url;
  std::string token_file = "/var/run/secrets/kubernetes.io/serviceaccount/token";
  std::string authority_file = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt";
  std::string name_space = "sandfleet-sandboxes";
  std::string guest_image;
  std::string runtime_class;
  std::map<std::string, std::string> node_selector;
  std::map<std::string, std::string> annotations;
  std::vector<Toleration> tolerations;
  std::vector<std::string> pull_secrets;
  std::int64_t first_uid = 1'000'000'000;
  std::int64_t uid_count = 1'000'000'000;
  Duration longest_life = std::chrono::days(2);
  std::string installation;  // The label on everything that the daemons of this data folder create.
};

}  // namespace sandfleet
