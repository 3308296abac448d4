// `sandfleet new-ledger`: puts an empty ledger in a data folder that has lost its own.
#include <fmt/core.h>

#include <filesystem>
#include <memory>
#include <stdexcept>

#include "cli/commands/commands.hpp"
#include "daemon/data_folder.hpp"
#include "store/ledger_file.hpp"

namespace sandfleet {
namespace {

int begin_new_ledger(const std::string& data_dir) {
  DataFolder folder(data_dir);
  if (!std::filesystem::is_directory(folder.path())) throw std::runtime_error("there is no folder " + folder.path());
  folder.claim();
  if (holds_ledger(folder.prepare_ledger())) {
    throw std::runtime_error(folder.ledger_path() + " is not empty, and is left as it is: move it away first");
  }
  create_ledger(folder.ledger_path());
  fmt::print("Began a new ledger in {}. It has no tenants' keys, and nothing spent.\n", folder.path());
  return 0;
}

}  // namespace

Action declare_new_ledger(Flags& flags) {
  auto data_dir = std::make_shared<std::string>();
  flags.add_data_dir(*data_dir);
  return [data_dir] { return begin_new_ledger(*data_dir); };
}

}  // namespace sandfleet
