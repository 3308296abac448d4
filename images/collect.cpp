#include "images/collect.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <vector>

#include "images/draft.hpp"
#include "images/store_layout.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;

struct UnusedImage {
  fs::path list;
  fs::file_time_type built;
  std::vector<std::string> layers;
};

// Returns nothing if another process has a lock on the file, or has removed it.
UniqueFd try_to_lock(const fs::path& path) {
  UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file && ::flock(file.get(), LOCK_EX | LOCK_NB) < 0) file.reset();
  return file;
}

// Returns the names that live drafts have pinned, and moves the other drafts into `trash`.
Names sort_out_drafts(const fs::path& store, const fs::path& trash) {
  Names pinned;
  for (const fs::path& draft : fs::directory_iterator(store / "drafts")) {
    std::error_code has_just_ended;
    if (try_to_lock(draft)) {
      fs::rename(draft, trash / draft.filename(), has_just_ended);
      continue;
    }
    visit_tree(draft / "pins", [&](const TreeEntry& pin) { pinned.insert(pin.name); });
  }
  return pinned;
}

// Adds the layers of the images in use to `kept`, and returns the other images, the newest first.
std::vector<UnusedImage> find_unused(const fs::path& store, Names& kept) {
  std::vector<UnusedImage> unused;
  for (const fs::path& list : fs::directory_iterator(store)) {
    if (list.extension() != kListExtension) continue;
    std::vector<std::string> layers = read_layer_list(list);
    if (kept.contains(list.stem()) || !try_to_lock(list)) {
      kept.insert(layers.begin(), layers.end());
    } else {
      unused.push_back({list, fs::last_write_time(list), std::move(layers)});
    }
  }
  std::ranges::sort(unused, std::greater(), &UnusedImage::built);
  return unused;
}

// What keeping the image would add to the layers in `kept`.
std::int64_t own_bytes(const fs::path& store, const UnusedImage& image, const Names& kept) {
  std::int64_t bytes = 0;
  for (const std::string& name : image.layers) {
    const fs::path layer = store / "layers" / name;
    if (!kept.contains(name) && fs::exists(layer))
      bytes += read_layer_size(layer).bytes + measure_tree(layer / "blob").bytes;
  }
  return bytes;
}

// Returns false if the image has been opened since it was found unused.
bool remove_list(const UnusedImage& image) {
  const UniqueFd lock = try_to_lock(image.list);
  return lock && fs::remove(image.list);
}

}  // namespace

void collect_images(const fs::path& store, std::int64_t unused_bytes, const std::function<Names()>& named_images) {
  Draft own(store);  // Its end deletes the trash, which may take long, after the store's lock has been released.
  const fs::path trash = own.new_folder();
  const UniqueFd store_lock = lock_store(store, LOCK_EX);

  Names kept = sort_out_drafts(store, trash);  // Images and layers, whose names differ in length.
  kept.merge(named_images());
  for (const UnusedImage& image : find_unused(store, kept)) {
    const std::int64_t bytes = own_bytes(store, image, kept);
    if (bytes > unused_bytes && remove_list(image)) continue;
    unused_bytes -= bytes;
    kept.insert(image.layers.begin(), image.layers.end());
  }
  sync_folder(store);  // No list may outlast its layers in a power cut.
  for (const fs::path& layer : fs::directory_iterator(store / "layers")) {
    if (!kept.contains(layer.filename())) fs::rename(layer, trash / layer.filename());
  }
}

}  // namespace sandfleet
