#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "os/unique_fd.hpp"

namespace sandfleet {

// One build's place in an image store: a folder for its unfinished files, and its claim on the layers and the image
// that it relies on. Keep it until a template names the image, or the image may be collected.
//
// Any number of processes may have drafts in one store. If one is killed, the collector removes its folder.
class Draft {
 public:
  // Only root may be able to change what `store`, an absolute path, leads to.
  explicit Draft(std::filesystem::path store);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  [[nodiscard]] const std::filesystem::path& store() const { return store_; }

  // Makes an empty folder that goes with the draft.
  [[nodiscard]] std::filesystem::path new_folder();

  // Whether the store has the layer. Either way, the layer is not collected from now on.
  [[nodiscard]] bool claim_layer(const std::string& diff_id);
  [[nodiscard]] std::filesystem::path layer_folder(const std::string& diff_id) const;

  // Moves a folder with `files` and `size` into the store, unless another build has added that layer meanwhile.
  void add_layer(const std::string& diff_id, const std::filesystem::path& folder);

  // Records an image of layers that have been claimed and are in the store, the bottom one first. Returns its id.
  [[nodiscard]] std::string add_image(const std::vector<std::string>& diff_ids);

 private:
  void pin(const std::string& name);

  std::filesystem::path store_;
  std::filesystem::path folder_;
  UniqueFd lock_;
  int folders_made_ = 0;
};

// Removes a folder of a store with all that is in it, as far as that is possible.
void discard_folder(const std::filesystem::path& folder) noexcept;

}  // namespace sandfleet
