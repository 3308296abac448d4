// Reads and writes the records of an OCI image layout: the folder of blobs that skopeo calls `oci:`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace sandfleet {

inline constexpr std::int64_t kMostRecordBytes = std::int64_t{4} << 20;

// Both digests are SHA-256, as 64 hex digits. They are the image's own claims until the layer has been unpacked.
struct Layer {
  std::string blob;     // Of the layer as it travels, which may be compressed.
  std::string diff_id;  // Of its tar file.
};

// What an image says about the programs that run in it.
struct ImageConfig {
  std::string user;
  std::string work_folder;
  std::vector<std::string> env;  // Each as NAME=VALUE.
};

struct OciImage {
  std::vector<Layer> layers;  // The bottom one first.
  ImageConfig config;
};

// This machine's architecture as images name it, such as `amd64`.
[[nodiscard]] std::string host_architecture();

// A blob's path in a layout.
[[nodiscard]] std::string blob_path(const std::string& digest);

// Reads the one image of a layout, whose files `read` gives by their paths in it. Nothing in them is trusted. Throws if
// the image is malformed, is for another kind of machine, or has no layers or too many.
[[nodiscard]] OciImage read_oci_image(const std::function<std::string(const std::string& path)>& read);

// The layers of a registry's image, from what `skopeo inspect` prints without and with `--config`. Throws as
// read_oci_image does. Empty if the two do not match, as with the oldest format of manifest.
[[nodiscard]] std::vector<Layer> read_inspected_layers(std::string_view summary, std::string_view config);

// Makes the layout hold one image, of just those layers, whose blobs are in it.
void write_oci_image(const std::filesystem::path& layout, const std::vector<Layer>& layers);

}  // namespace sandfleet
