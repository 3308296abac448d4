#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "core/template.hpp"
#include "guest/accounts.hpp"
#include "images/open_image.hpp"
#include "worker/bases/host_ids.hpp"
#include "worker/bases/own_files.hpp"
#include "worker/disks/disk_store.hpp"
#include "worker/roots/overlay.hpp"
#include "worker/roots/template_packages.hpp"

namespace sandfleet {

// The read-only layers of a template with a writable root: its image, or the host's programs and its packages, and
// above them a layer with the guest, the template's user and the places to mount on. A base makes it, and shares it
// with its sandboxes. The calls block, may come from any thread, and throw the cause.
class TemplateRoot {
 public:
  // `packages` is the template's open folder of that name, if it has one. It is read with the rights of `daemon`.
  TemplateRoot(DiskStore& disks, const Template& spec, const OwnFiles& own_files, const UniqueFd& packages,
               const std::optional<DaemonIds>& daemon);

  // The template's user.
  [[nodiscard]] const UserAccount& account() const { return account_; }

  // The folder of the layer with the guest.
  [[nodiscard]] std::string top_layer() const;

  // These return a detached mount. `mapping` and `root` are as for Overlay. A sandbox's changes go to its `disk`. If
  // that holds only a work folder, as a sandbox without a writable root leaves it, the folder is moved into its place.
  [[nodiscard]] UniqueFd mount_read_only(int mapping) const;
  [[nodiscard]] UniqueFd mount_writable(const Disk& disk, int mapping, HostUser root) const;

 private:
  void write_top_layer(const Template& spec, const OwnFiles& own_files);
  [[nodiscard]] UniqueFd mount_layer_of(const Disk& disk, int mapping, HostUser root) const;
  void add_system(Overlay& overlay) const;

  std::string scratch_;
  std::string work_folder_;
  std::optional<OpenImage> image_;
  UniqueFd packages_file_;  // Keeps the path in `packages_` valid.
  TemplatePackages packages_;
  std::unique_ptr<Disk> disk_;  // Holds the top layer. A tmpfs could not be idmapped before Linux 6.3.
  UserAccount account_;
};

// A detached, read-only mount of an image alone, for a template without a writable root.
[[nodiscard]] UniqueFd mount_image(const DiskStore& disks, const OpenImage& image);

}  // namespace sandfleet
