#include "images/image_facts.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <sstream>

#include "core/paths.hpp"
#include "guest/accounts.hpp"
#include "images/open_image.hpp"
#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

// An image's files as a sandbox sees them. Links are resolved inside the image.
class MergedFiles {
 public:
  MergedFiles(Draft& draft, const std::string& id) {
    const fs::path place = draft.new_folder();
    std::vector<std::string> layers = open_image(draft.store(), id).layers;
    layers.push_back(draft.new_folder());  // overlayfs wants at least two.
    // The options must fit in a page, which the layers' own paths would not.
    std::vector<UniqueFd> folders;
    std::string options = "lowerdir=";
    for (const std::string& layer : layers)
      options += path_of_descriptor(folders.emplace_back(open_file(layer, O_PATH)).get()) + ':';
    options.pop_back();
    checked(::mount("overlay", place.c_str(), "overlay", MS_RDONLY | MS_NODEV | MS_NOEXEC | MS_NOSUID, options.c_str()),
            "mounting the image");
    root_.reset(::open(place.c_str(), O_PATH | O_CLOEXEC));
    checked(::umount2(place.c_str(), MNT_DETACH), "unmounting the image");
  }

  // Zero if there is no such file.
  [[nodiscard]] mode_t mode_of(const std::string& path) const {
    struct stat status{};
    return ::fstat(find(path).get(), &status) < 0 ? 0 : status.st_mode;
  }

  [[nodiscard]] std::string read_accounts(const std::string& path) const {
    const UniqueFd file = find(path);
    return read_account_file(path_of_descriptor(file.get()).c_str());
  }

 private:
  [[nodiscard]] UniqueFd find(const std::string& path) const {
    open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    for (;;) {
      const auto file = static_cast<int>(::syscall(SYS_openat2, root_.get(), path.c_str(), &how, sizeof how));
      if (file >= 0 || errno != EAGAIN)
        return UniqueFd(file);  // EAGAIN: a mount or rename elsewhere raced with a "..".
    }
  }

  UniqueFd root_;
};

bool is_on_path(const MergedFiles& files, const std::string& path, const std::string& program) {
  std::istringstream folders(path);
  for (std::string folder; std::getline(folders, folder, ':');) {
    const mode_t mode = files.mode_of(folder + '/' + program);
    if (S_ISREG(mode) && (mode & 0111) != 0) return true;
  }
  return false;
}

}  // namespace

ImageFacts examine_image(Draft& draft, const std::string& id, const ImageConfig& config) {
  ImageFacts facts{.id = id, .user = config.user.empty() ? "root" : config.user, .env = {{"PATH", kDefaultPath}}};
  for (const std::string& entry : config.env) {
    const std::size_t equals = entry.find('=');
    const std::string name = entry.substr(0, equals);
    if (equals != std::string::npos && is_variable_name(name)) {
      facts.env[name] = entry.substr(equals + 1);
    } else {
      facts.unusable_variables.push_back(name);
    }
  }

  const MergedFiles files(draft, id);
  const std::optional<UserAccount> account =
      find_account(facts.user, files.read_accounts("/etc/passwd"), files.read_accounts("/etc/group"));
  if (!account) {
    throw std::runtime_error(
        fmt::format("the image's USER, {}, is not in its /etc/passwd and /etc/group, or is above {}", facts.user,
                    kIdsInSandbox - 1));
  }
  facts.work_folder = normal_path(fs::path("/") / config.work_folder);
  for (const char* program : {"python3", "node", "bash", "sh"}) {
    if (is_on_path(files, facts.env.at("PATH"), program)) facts.programs.insert(program);
  }
  return facts;
}

}  // namespace sandfleet
