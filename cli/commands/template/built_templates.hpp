#pragma once

#include <sys/types.h>

#include <string>

#include "daemon/data_folder.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// The folder `templates/` of a data folder, for the length of one command. Root may run that command in the folder of
// an unprivileged daemon. So no link in it is followed, and what is made there stays usable by the folder's owner.
class BuiltTemplates {
 public:
  // Creates both folders if need be.
  explicit BuiltTemplates(const DataFolder& data);

  // Replaces the template's definition in one step.
  void write(const std::string& name, const std::string& definition) const;
  // Throws if no template was built with that name.
  void remove(const std::string& name) const;

  // Has the data folder's daemon, if one is up, read the definitions again. Throws if it refuses them.
  void reload_daemon() const;

  // Removes the template's folders of packages or root files, except the one named `but`. One that sandboxes still use
  // is left for a later call.
  void remove_folders(const std::string& name, const std::string& but) const;

 private:
  [[nodiscard]] UniqueFd open_daemons_file(const char* name) const;

  const DataFolder& data_;
  uid_t owner_ = 0;
  UniqueFd folder_;
};

}  // namespace sandfleet
