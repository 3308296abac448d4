// `sandfleet backup`: copies a ledger, only its API keys, or all that a data folder can restore.
#include "store/backup.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <memory>

#include "cli/commands/commands.hpp"
#include "cli/commands/full_backup.hpp"
#include "cli/flags/require.hpp"
#include "daemon/data_folder.hpp"
#include "os/files.hpp"
#include "store/ledger_file.hpp"

namespace sandfleet {
namespace {

struct BackupOptions {
  std::string destination;
  std::string data_dir;
  bool has_only_keys = false;
  bool has_all = false;
};

int back_up(const BackupOptions& options) {
  if (options.destination.empty() || options.destination == "-")
    throw std::runtime_error("give the file or the folder to copy the ledger to");
  const DataFolder source(options.data_dir);
  if (!std::filesystem::exists(source.ledger_path()))
    throw std::runtime_error("there is no ledger in " + source.path());
  if (options.has_all) {
    require(!options.has_only_keys, "give --all or --keys-only, but not both");
    fmt::print("{}\n", back_up_everything(source, options.destination));
    return 0;
  }
  DataFolder folder(options.destination);
  const bool is_folder =
      options.has_only_keys || options.destination.ends_with('/') || std::filesystem::is_directory(folder.path());
  const std::string path =
      is_folder ? std::filesystem::path(folder.ledger_path()).lexically_normal().string() : folder.path();

  const std::string from = source.prepare_ledger();
  if (options.has_only_keys) {
    folder.claim_with_ledger();  // Refuses a running daemon's folder, because the daemon would not see the new keys.
    copy_keys(from, path);
    if (const auto key = source.read_key(); key && !folder.read_key()) replace_file(folder.key_path(), *key + "\n");
  } else {
    if (std::filesystem::exists(path)) throw std::runtime_error(path + " exists already, and is left as it is");
    if (is_folder) folder.create();
    copy_ledger(from, path);
    // A lost ledger may have left its log at the destination, which need not be a data folder.
    set_aside_replaced_log(path);
  }
  fmt::print("Copied {}{} to {}\n", options.has_only_keys ? "the keys of " : "", from, path);
  return 0;
}

}  // namespace

Action declare_backup(Flags& flags) {
  auto options = std::make_shared<BackupOptions>();
  flags.add("DESTINATION", &options->destination, "A new file, or a folder to put ledger.db in");
  flags.add("--keys-only", &options->has_only_keys,
            "Copy only keys and revocations, to a new data folder or a stopped daemon's");
  flags.add("--all", &options->has_all,
            "Make a new data folder, with snapshots, paused sandboxes and built templates too");
  flags.add_data_dir(options->data_dir);
  return [options] { return back_up(*options); };
}

}  // namespace sandfleet
