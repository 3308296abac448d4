#pragma once

#include <optional>
#include <set>
#include <string>

#include "daemon/data_folder.hpp"
#include "os/unique_fd.hpp"
#include "worker/bases/host_ids.hpp"

namespace sandfleet {

// The folder `templates/` of a data folder, for the length of one command. Root may run that command in the folder of
// an unprivileged daemon. So no link in it is followed, and what is made there stays usable by the folder's owner.
class BuiltTemplates {
 public:
  // Creates both folders if need be.
  explicit BuiltTemplates(const DataFolder& data);

  // Whether root is at work in another user's data folder.
  [[nodiscard]] bool is_anothers() const { return owner_.has_value(); }

  // Builds of packages or root files take turns from here to this object's end, as each removes the others' folders.
  void await_other_folder_builds() const;

  // Replaces the template's definition in one step.
  void write(const std::string& name, const std::string& definition) const;
  // Throws if no template was built with that name.
  void remove(const std::string& name) const;

  // Has the data folder's daemon, if one is up, read the definitions again. Throws if it refuses them.
  void reload_daemon() const;

  // Removes the template's folders of packages or root files, except the one named `but`. One that sandboxes still use,
  // or that is `recorded` for a sandbox or a snapshot, is left for a later call.
  void remove_folders(const std::string& name, const std::string& but, const std::set<std::string>& recorded) const;

 private:
  [[nodiscard]] UniqueFd open_daemons_file(const char* name) const;

  const DataFolder& data_;
  std::optional<DaemonIds> owner_;
  UniqueFd folder_;
};

}  // namespace sandfleet
