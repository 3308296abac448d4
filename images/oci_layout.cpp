#include "images/oci_layout.hpp"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <nlohmann/json.hpp>

#include "core/digest.hpp"
#include "images/settings.hpp"
#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr std::string_view kAlgorithm = "sha256:";

[[noreturn]] void throw_malformed(std::string_view cause) {
  throw std::runtime_error(fmt::format("the image is malformed: {}", cause));
}

std::string digest_in(const Json& field) {
  const auto& text = field.get_ref<const std::string&>();
  if (!text.starts_with(kAlgorithm) || text.size() != kAlgorithm.size() + 64 ||
      text.find_first_not_of("0123456789abcdef", kAlgorithm.size()) != std::string::npos) {
    throw_malformed("one of its digests is not a SHA-256");
  }
  return text.substr(kAlgorithm.size());
}

// Go writes null for a field that is not set, where others leave the field out.
template <typename Value>
Value optional_field(const Json& object, const char* name) {
  const auto found = object.find(name);
  return found == object.end() || found->is_null() ? Value() : found->get<Value>();
}

// Checks what can be told from the image's config alone, and returns its layers' diff ids.
const Json& checked_diff_ids(const Json& config) {
  const std::string platform =
      optional_field<std::string>(config, "os") + '/' + optional_field<std::string>(config, "architecture");
  if (const std::string own = "linux/" + host_architecture(); platform != own)
    throw std::runtime_error(fmt::format("the image is for {:.40}, and this machine is {}", platform, own));
  const Json& diff_ids = config.at("rootfs").at("diff_ids");
  if (diff_ids.empty()) throw std::runtime_error("the image has no files");
  if (diff_ids.size() > kMostLayers)
    throw std::runtime_error(fmt::format("the image has {} layers, and the most is {}", diff_ids.size(), kMostLayers));
  return diff_ids;
}

// Adds a blob to the layout, and returns its descriptor.
Json write_record(const fs::path& layout, std::string_view kind, const Json& record) {
  const std::string text = record.dump();
  const std::string digest = sha256(text);
  write_file(layout / blob_path(digest), text);
  return {{"mediaType", fmt::format("application/vnd.oci.image.{}.v1+json", kind)},
          {"digest", std::string(kAlgorithm) + digest},
          {"size", text.size()}};
}

}  // namespace

std::string host_architecture() {
  utsname host{};
  checked(::uname(&host), "uname");
  const std::string machine = &host.machine[0];
  if (machine == "x86_64") return "amd64";
  return machine == "aarch64" ? "arm64" : machine;
}

std::string blob_path(const std::string& digest) { return "blobs/sha256/" + digest; }

OciImage read_oci_image(const std::function<std::string(const std::string& path)>& read) try {
  const auto follow = [&](const Json& descriptor) {
    return Json::parse(read(blob_path(digest_in(descriptor.at("digest")))));
  };
  const Json manifest = follow(Json::parse(read("index.json")).at("manifests").at(0));
  const Json config = follow(manifest.at("config"));
  const Json& diff_ids = checked_diff_ids(config);
  const Json& blobs = manifest.at("layers");
  if (blobs.size() != diff_ids.size()) throw_malformed("its manifest and its config list different layers");

  OciImage image;
  for (std::size_t index = 0; index < blobs.size(); ++index)
    image.layers.push_back({digest_in(blobs.at(index).at("digest")), digest_in(diff_ids.at(index))});
  if (const auto programs = config.find("config"); programs != config.end()) {
    image.config = {optional_field<std::string>(*programs, "User"),
                    optional_field<std::string>(*programs, "WorkingDir"),
                    optional_field<std::vector<std::string>>(*programs, "Env")};
  }
  return image;
} catch (const Json::exception& error) {
  throw_malformed(error.what());
}

std::vector<Layer> read_inspected_layers(std::string_view summary, std::string_view config) try {
  const Json parsed_config = Json::parse(config);
  const Json parsed_summary = Json::parse(summary);
  const Json& blobs = parsed_summary.at("Layers");
  if (blobs.size() != parsed_config.at("rootfs").at("diff_ids").size()) return {};
  const Json& diff_ids = checked_diff_ids(parsed_config);
  std::vector<Layer> layers;
  for (std::size_t index = 0; index < blobs.size(); ++index) {
    if (diff_ids.at(index) == "") return {};
    layers.push_back({digest_in(blobs.at(index)), digest_in(diff_ids.at(index))});
  }
  return layers;
} catch (const Json::exception& error) {
  throw_malformed(error.what());
}

void write_oci_image(const fs::path& layout, const std::vector<Layer>& layers) {
  Json blobs = Json::array();
  Json diff_ids = Json::array();
  for (const Layer& layer : layers) {
    // skopeo tells a layer's compression from its first bytes.
    blobs.push_back({{"mediaType", "application/vnd.oci.image.layer.v1.tar"},
                     {"digest", std::string(kAlgorithm) + layer.blob},
                     {"size", fs::file_size(layout / blob_path(layer.blob))}});
    diff_ids.push_back(std::string(kAlgorithm) + layer.diff_id);
  }
  const Json config{
      {"os", "linux"}, {"architecture", host_architecture()}, {"rootfs", {{"type", "layers"}, {"diff_ids", diff_ids}}}};
  const Json manifest{{"schemaVersion", 2}, {"config", write_record(layout, "config", config)}, {"layers", blobs}};
  const Json index{{"schemaVersion", 2}, {"manifests", Json::array({write_record(layout, "manifest", manifest)})}};
  write_file(layout / "index.json", index.dump());
  write_file(layout / "oci-layout", R"({"imageLayoutVersion": "1.0.0"})");
}

}  // namespace sandfleet
