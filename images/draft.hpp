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
  // Which of the store's layers a build may use by naming their digests. A tenant's build may use none, since a layer
  // may be another tenant's. It must bring each layer, though the store still keeps only one copy.
  enum class Reuse : bool { none, all };

  // Only root may be able to change what `store`, an absolute path, leads to.
  explicit Draft(std::filesystem::path store, Reuse reuse = Reuse::all);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  [[nodiscard]] const std::filesystem::path& store() const { return store_; }

  // Makes an empty folder that goes with the draft.
  [[nodiscard]] std::filesystem::path new_folder();

  // Whether the store has the layer for this build. Either way, the layer is not collected from now on.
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
  Reuse reuse_;
  UniqueFd lock_;
  int folders_made_ = 0;
};

// Removes a folder of a store with all that is in it, as far as that is possible.
void discard_folder(const std::filesystem::path& folder) noexcept;

}  // namespace sandfleet
