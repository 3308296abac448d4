#include "images/unpack.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "guest/accounts.hpp"
#include "images/host_program.hpp"
#include "images/size_guard.hpp"
#include "images/store_layout.hpp"
#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;
using FoldersByDiffId = std::map<std::string, fs::path>;

constexpr const char* kStep = "Unpacking the image";

// Returns the unpacked folders by the diff ids that skopeo has computed, which need not be those that the image claims.
FoldersByDiffId run_skopeo(const ImageJob& job, const fs::path& layout, const std::vector<Layer>& layers) {
  write_oci_image(layout, layers);
  const fs::path folder = job.draft.new_folder();
  const fs::path storage = folder / "storage";
  // skopeo keeps a copy of each blob until it has unpacked them all. That is outside `storage`, and has been counted.
  fs::create_directories(storage / "overlay");
  SizeGuard guard(kStep, storage / "overlay", job.settings, job.observer);
  write_file(folder / "storage.conf", "[storage]\ndriver = \"overlay\"\n");  // In place of the host's settings.
  run_host_program(
      {.failure = "cannot unpack the image",
       .words = {"env", "CONTAINERS_STORAGE_CONF=" + (folder / "storage.conf").string(), "skopeo", "--insecure-policy",
                 "--tmpdir", folder, "copy", "--quiet", "oci:" + layout.string(),
                 fmt::format("containers-storage:[overlay@{0}/storage+{0}/run]localhost/new", folder.string())},
       .folder = folder,
       .on_tick = [&] { guard.check(); }});
  FoldersByDiffId folders;
  for (const nlohmann::json& layer : nlohmann::json::parse(read_file(storage / "overlay-layers/layers.json"))) {
    const std::string digest = layer.at("diff-digest");
    folders[digest.substr(digest.find(':') + 1)] = storage / "overlay" / layer.at("id").get<std::string>() / "diff";
  }
  return folders;
}

// Checks the owners, removes the devices, and measures the rest.
TreeSize vet_layer(const ImageJob& job, const fs::path& files) {
  TreeSize size;
  visit_tree(files, [&](const TreeEntry& entry) {
    const struct stat& status = entry.status;
    if (status.st_uid >= kIdsInSandbox || status.st_gid >= kIdsInSandbox) {
      throw std::runtime_error(fmt::format("the image's file {} belongs to {}:{}, and a sandbox has no ids above {}",
                                           entry.name, status.st_uid, status.st_gid, kIdsInSandbox - 1));
    }
    const bool is_whiteout = S_ISCHR(status.st_mode) && status.st_rdev == 0;
    if ((S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) && !is_whiteout)
      checked(::unlinkat(entry.parent, entry.name, 0), entry.name);
    size.add(entry);
    if (size.files % 4096 == 0) job.observer.on_progress("Checking the image", size.bytes);
  });
  // A tar file can give its top folder any owner and mode.
  checked(::lchown(files.c_str(), 0, 0), "chown");
  checked(::chmod(files.c_str(), 0755), "chmod");
  return size;
}

// `size` is that of the image's other layers.
void add_layers(const ImageJob& job, const fs::path& layout, const std::vector<Layer>& layers, TreeSize size) {
  for (const Layer& layer : layers) {
    const fs::path blob = layout / blob_path(layer.blob);
    if (!fs::exists(blob) || fs::is_empty(blob)) throw std::runtime_error("the image lacks its layer " + layer.blob);
  }
  const FoldersByDiffId unpacked = run_skopeo(job, layout, layers);
  FoldersByDiffId finished;
  for (const Layer& layer : layers) {
    // Other images will use the layer by this name, so the name must be true.
    const auto files = unpacked.find(layer.diff_id);
    if (files == unpacked.end() || !fs::is_directory(fs::symlink_status(files->second)))
      throw std::runtime_error("the image is malformed: its layer " + layer.blob + " is not what its config says");
    const fs::path& folder = finished[layer.diff_id] = job.draft.new_folder();
    fs::rename(files->second, folder / "files");
    const TreeSize own = vet_layer(job, folder / "files");
    write_layer_size(folder, own);
    check_size(size += own, job.settings, "the image");
  }
  // A layer that a power cut has damaged would be shared with every later image.
  checked(::syncfs(open_file(layout, O_RDONLY).get()), "writing the image to disk");
  for (const auto& [diff_id, folder] : finished) job.draft.add_layer(diff_id, folder);
}

}  // namespace

std::string unpack_image(const ImageJob& job, const FetchedImage& fetched) {
  std::vector<std::string> diff_ids;
  std::set<std::string> seen;
  std::vector<Layer> missing;
  TreeSize size;
  for (const Layer& layer : fetched.image.layers) {
    diff_ids.push_back(layer.diff_id);
    if (!seen.insert(layer.diff_id).second) continue;
    if (job.draft.claim_layer(layer.diff_id)) {
      size += read_layer_size(job.draft.layer_folder(layer.diff_id));
    } else {
      missing.push_back(layer);
    }
  }
  check_size(size, job.settings, "the image");
  if (!missing.empty()) add_layers(job, fetched.layout, missing, size);
  return job.draft.add_image(diff_ids);
}

}  // namespace sandfleet
