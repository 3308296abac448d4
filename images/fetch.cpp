#include "images/fetch.hpp"

#include <algorithm>

#include "images/host_program.hpp"
#include "images/size_guard.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

// The working state of one fetch.
class Fetch {
 public:
  Fetch(const ImageJob& job, const ImageReference& reference)
      : job_(job),
        reference_(reference),
        folder_(job.draft.new_folder()),
        layout_(folder_ / "layout"),
        guard_("Fetching " + reference.given, folder_, job.settings, job.observer) {
    fs::create_directories(layout_ / blob_path(""));
  }

  [[nodiscard]] fs::path blob_file(const Layer& layer) const { return layout_ / blob_path(layer.blob); }

  // Asks the registry for the image's layers. Empty for an image in the host's files, which costs little to copy.
  std::vector<Layer> list_layers() {
    if (reference_.registry.empty()) return {};
    const std::string config = skopeo({"inspect", "--config"}, "--", {reference_.for_skopeo});
    return read_inspected_layers(skopeo({"inspect", "--no-tags"}, "--", {reference_.for_skopeo}), config);
  }

  // skopeo skips each blob that has a file in the layout, whatever the file holds.
  FetchedImage copy() {
    skopeo({"copy", "--quiet", "--remove-signatures", "--dest-oci-accept-uncompressed-layers"}, "--src-",
           {reference_.for_skopeo, "oci:" + layout_.string()});
    return {layout_, read_oci_image([&](const std::string& path) { return read_file(layout_ / path); })};
  }

 private:
  // `prefix` is how the subcommand's flags for the source begin.
  std::string skopeo(const Words& subcommand, const std::string& prefix, const Words& images) {
    Words words{"skopeo", "--tmpdir", folder_};
    words.insert(words.end(), subcommand.begin(), subcommand.end());
    const RegistryAccess& access = job_.registries;
    const bool is_near = reference_.registry.empty() || is_on_loopback(reference_.registry);
    if (is_near || std::ranges::count(access.insecure, reference_.registry) > 0)
      words.push_back(prefix + "tls-verify=false");
    if (!is_near) words.emplace_back("--retry-times=2");
    if (!access.credentials.empty()) words.emplace_back("--authfile=/dev/stdin");
    words.insert(words.end(), images.begin(), images.end());

    std::string output;
    run_host_program({.failure = "cannot fetch " + reference_.given,
                      .words = std::move(words),
                      .folder = folder_,
                      .has_network = !reference_.registry.empty(),
                      .input = access.credentials,
                      .on_output = [&](std::string_view bytes) { output += bytes; },
                      .on_tick = [&] { guard_.check(); }});
    return output;
  }

  const ImageJob& job_;
  const ImageReference& reference_;
  fs::path folder_;
  fs::path layout_;
  SizeGuard guard_;
};

fs::path kept_blobs_of(const ImageJob& job, const Layer& layer) {
  return job.draft.layer_folder(layer.diff_id) / "blob";
}

}  // namespace

FetchedImage fetch_new_layers(const ImageJob& job, const ImageReference& reference) {
  Fetch fetch(job, reference);
  for (const Layer& layer : fetch.list_layers()) {
    if (job.draft.claim_layer(layer.diff_id)) write_file(fetch.blob_file(layer), "");
  }
  return fetch.copy();
}

FetchedImage fetch_whole_image(const ImageJob& job, const ImageReference& reference) {
  Fetch fetch(job, reference);
  for (const Layer& layer : fetch.list_layers()) {
    std::error_code was_not_kept;
    if (job.draft.claim_layer(layer.diff_id))
      fs::create_hard_link(kept_blobs_of(job, layer) / layer.blob, fetch.blob_file(layer), was_not_kept);
  }
  return fetch.copy();
}

void keep_blobs(const ImageJob& job, const FetchedImage& whole) {
  for (const Layer& layer : whole.image.layers) {
    // A layer keeps one blob. A failure costs only a later fetch.
    std::error_code ignored;
    if (job.draft.claim_layer(layer.diff_id) && fs::create_directory(kept_blobs_of(job, layer), ignored))
      fs::create_hard_link(whole.layout / blob_path(layer.blob), kept_blobs_of(job, layer) / layer.blob, ignored);
  }
}

}  // namespace sandfleet
