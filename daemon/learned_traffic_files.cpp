#include "daemon/learned_traffic_files.hpp"

#include <spdlog/spdlog.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "os/files.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;

constexpr auto kSampleFields =
    std::to_array<std::pair<const char*, double LoadSample::*>>({{"seconds", &LoadSample::seconds},
                                                                 {"runs", &LoadSample::runs},
                                                                 {"busy_s", &LoadSample::busy_s},
                                                                 {"vcpu_s", &LoadSample::vcpu_s},
                                                                 {"gib_s", &LoadSample::gib_s},
                                                                 {"cloud_usd", &LoadSample::cloud_usd}});

PlacementHistory history_from(const Json& json) {
  PlacementHistory history{.hosts = json.at("hosts").get<int>()};
  for (const Json& stored : json.at("samples")) {
    LoadSample& sample = history.samples.emplace_back();
    for (const auto& [name, field] : kSampleFields) {
      sample.*field = stored.at(name).get<double>();
      if (sample.*field < 0 || sample.*field > 1e12) throw std::out_of_range(fmt::format("{} is out of range", name));
    }
  }
  return history;
}

Json json_from(const PlacementHistory& history) {
  Json samples = Json::array();
  for (const LoadSample& sample : history.samples) {
    Json& stored = samples.emplace_back();
    for (const auto& [name, field] : kSampleFields) stored[name] = sample.*field;
  }
  return {{"hosts", history.hosts.value_or(1)}, {"samples", samples}};
}

template <typename Take>
void read_if_there(const std::string& path, Take take) try {
  if (std::filesystem::exists(path)) take(Json::parse(read_file(path)));
} catch (const std::exception& error) {
  spdlog::warn("the traffic is learned anew, as {} cannot be read: {}", path, error.what());
}

}  // namespace

LearnedTraffic LearnedTrafficFiles::read() const {
  LearnedTraffic learned;
  read_if_there(pools_path_, [&](const Json& json) { learned.pools = json.get<decltype(learned.pools)>(); });
  read_if_there(placement_path_, [&](const Json& json) { learned.placement = history_from(json); });
  return learned;
}

Task<> LearnedTrafficFiles::write(LearnedTraffic learned) {
  std::function<void()> job = [&] {
    if (!learned.pools.empty()) replace_file(pools_path_, Json(learned.pools).dump());
    if (learned.placement.samples.front().seconds > 0)
      replace_file(placement_path_, json_from(learned.placement).dump());
  };
  try {
    co_await writer_.run(std::move(job));
  } catch (const std::exception& error) {
    spdlog::warn("cannot save what has been learned of the traffic: {}", error.what());
  }
}

}  // namespace sandfleet
