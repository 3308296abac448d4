#include "images/draft.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cstdio>
#include <ranges>

#include "core/digest.hpp"
#include "images/store_layout.hpp"
#include "os/descriptor_limit.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "os/random.hpp"

namespace sandfleet {

namespace fs = std::filesystem;

Draft::Draft(fs::path store, Reuse reuse)
    : store_(std::move(store)), folder_(store_ / "drafts" / random_hex(16)), reuse_(reuse) {
  raise_descriptor_limit();  // Removing a tree takes a descriptor for each level of it.
  const UniqueFd store_lock = lock_store(store_, LOCK_SH);
  fs::create_directories(store_ / "layers");
  fs::create_directories(folder_ / "pins");
  lock_ = open_file(folder_, O_RDONLY | O_DIRECTORY);
  checked(::flock(lock_.get(), LOCK_EX), folder_.string());
}

Draft::~Draft() { discard_folder(folder_); }

fs::path Draft::new_folder() {
  fs::path folder = folder_ / std::to_string(++folders_made_);
  fs::create_directory(folder);
  return folder;
}

bool Draft::claim_layer(const std::string& diff_id) {
  pin(diff_id);
  return reuse_ == Reuse::all && fs::exists(layer_folder(diff_id));
}

fs::path Draft::layer_folder(const std::string& diff_id) const { return store_ / "layers" / diff_id; }

void Draft::add_layer(const std::string& diff_id, const fs::path& folder) {
  if (::rename(folder.c_str(), layer_folder(diff_id).c_str()) < 0 && errno != ENOTEMPTY && errno != EEXIST)
    checked(-1, "adding a layer to the image store");
  sync_folder(store_ / "layers");
}

std::string Draft::add_image(const std::vector<std::string>& diff_ids) {
  // overlayfs refuses a folder twice. Of two equal layers, the upper one hides all of the lower one.
  std::vector<std::string> layers;
  for (const std::string& layer : std::views::reverse(diff_ids)) {
    if (std::ranges::count(layers, layer) == 0) layers.push_back(layer);
  }
  const std::string list = format_layer_list(layers);
  std::string id = sha256(list).substr(0, 32);
  pin(id);
  // A list that is there already must stay the same file, because those who use the image hold a lock on it.
  const fs::path listed = store_ / (id + kListExtension);
  replace_file(folder_ / "list", list);
  if (::link((folder_ / "list").c_str(), listed.c_str()) < 0 && errno != EEXIST) checked(-1, listed.string());
  fs::last_write_time(listed, fs::file_time_type::clock::now());
  sync_folder(store_);
  return id;
}

void Draft::pin(const std::string& name) {
  const UniqueFd store_lock = lock_store(store_, LOCK_SH);
  write_file(folder_ / "pins" / name, "");
}

void discard_folder(const fs::path& folder) noexcept {
  std::error_code left_to_the_collector;
  fs::remove_all(folder, left_to_the_collector);
}

}  // namespace sandfleet
