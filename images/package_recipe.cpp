#include "images/package_recipe.hpp"

#include <stdexcept>

namespace sandfleet {
namespace {

// The context is mounted writable, in a layer that is thrown away, because both installers write beside their input.
constexpr const char* kPipStep = R"(
ARG REQUIREMENTS
RUN --mount=type=bind,target=/mnt,rw cd /mnt && PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore \
    python3 -m pip install --disable-pip-version-check --no-input --no-cache-dir -r "./$REQUIREMENTS"
)";

// Node looks in /node_modules from every folder. --install-links copies `file:` dependencies in place of linking them.
// .bin also has the commands of dependencies' dependencies, which must not hide the image's own.
constexpr const char* kNpmStep = R"(
ARG PACKAGE_JSON
RUN --mount=type=bind,target=/mnt,rw cd /mnt && rm -rf node_modules && \
    { [ "$PACKAGE_JSON" = package.json ] || cp "./$PACKAGE_JSON" package.json; } && \
    npm install --omit=dev --install-links --no-audit --no-fund --no-update-notifier --cache /mnt/.npm-cache && \
    mkdir -p node_modules /node_modules /usr/local/bin && cp -a node_modules/. /node_modules && \
    for command in /node_modules/.bin/*; do \
      [ ! -e "$command" ] || command -v "${command##*/}" > /dev/null || ln -s "$command" /usr/local/bin || exit; \
    done
)";

}  // namespace

Recipe package_recipe(const std::filesystem::path& requirements, const std::filesystem::path& package_json) {
  Recipe recipe{.dockerfile = std::string("FROM ") + kPackagesBase + "\nUSER 0:0\n"};
  const auto add = [&](const std::filesystem::path& file, const char* argument, const char* step) {
    if (file.empty()) return;
    if (!recipe.context.empty() && recipe.context != file.parent_path())
      throw std::runtime_error("with an image, the files of --requirements and --package-json must be in one folder");
    recipe.context = file.parent_path();
    recipe.arguments[argument] = file.filename();
    recipe.dockerfile += step;
  };
  add(requirements, "REQUIREMENTS", kPipStep);
  add(package_json, "PACKAGE_JSON", kNpmStep);
  return recipe;
}

std::vector<std::string> package_index_hosts() { return {"pypi.org", "files.pythonhosted.org", "registry.npmjs.org"}; }

}  // namespace sandfleet
