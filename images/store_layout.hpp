// What is in an image store. No file in it names the store's own path, so the store can be moved.
//
//   ID.layers              an image: its layers' folders, one a line, the top one first
//   layers/DIFF/files/     a layer in overlayfs's format. DIFF is the SHA-256 of the layer's uncompressed tar file
//   layers/DIFF/size       its bytes and files
//   layers/DIFF/blob/SHA   the layer as it was fetched, kept only if a Dockerfile has started from it
//   drafts/NAME/           the files of a build that is under way, which holds a lock on this folder
//   drafts/NAME/pins/      an empty file for each layer and image that the build relies on
//   lock                   held exclusively while the collector chooses what to remove, and shared to add a pin
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "images/tree.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

inline constexpr const char* kListExtension = ".layers";

// Waits for the store's lock. `kind` is LOCK_SH or LOCK_EX.
[[nodiscard]] UniqueFd lock_store(const std::filesystem::path& store, int kind);

// The text of an ID.layers file, and the reverse. Both vectors have the top layer's DIFF first.
[[nodiscard]] std::string format_layer_list(const std::vector<std::string>& layers);
[[nodiscard]] std::vector<std::string> read_layer_list(const std::filesystem::path& file);

// `layer` is a folder such as layers/DIFF.
void write_layer_size(const std::filesystem::path& layer, const TreeSize& size);
[[nodiscard]] TreeSize read_layer_size(const std::filesystem::path& layer);

}  // namespace sandfleet
