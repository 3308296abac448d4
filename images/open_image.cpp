#include "images/open_image.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <filesystem>
#include <sstream>
#include <stdexcept>

#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {

OpenImage open_image(const std::string& store, const std::string& id) {
  const std::string list = store + "/" + id + ".layers";
  const auto require_list = [&] {
    if (id.find_first_not_of("0123456789abcdef") != std::string::npos || !std::filesystem::exists(list))
      throw std::runtime_error("this data folder has no image " + id + ": build the template again");
  };
  require_list();
  OpenImage image{.lock = open_file(list, O_RDONLY)};
  checked(::flock(image.lock.get(), LOCK_SH), list);
  require_list();  // The collector may have had the lock first.
  std::istringstream lines(read_all(image.lock.get(), list));
  for (std::string layer; std::getline(lines, layer);) image.layers.push_back(std::filesystem::path(store) / layer);
  return image;
}

}  // namespace sandfleet
