#include "daemon/images_in_use.hpp"

#include "daemon/config/config.hpp"
#include "services/sandboxes/record_queue.hpp"

namespace sandfleet {

std::set<std::string> images_in_use(const std::string& config_file, const DataFolder& data) {
  std::set<std::string> images = read_local_images(config_file, data.templates_path());
  Records records = read_records(data.sandboxes_path());
  for (const Template* spec : records.specs()) images.insert(spec->image());
  return images;
}

}  // namespace sandfleet
