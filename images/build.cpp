#include "images/build.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "images/fetch.hpp"
#include "images/host_program.hpp"
#include "images/size_guard.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

// In the sandbox. buildah's overlays cannot lie on the root's overlay, so everything is in the one plain folder.
constexpr const char* kPlace = "/var/lib/containers/build";
constexpr std::size_t kUploadBytes = 16 * kMiB;

std::string in_place(std::string_view name) { return fmt::format("{}/{}", kPlace, name); }

// The working state of one build_image call.
class Build {
 public:
  Build(const ImageJob& job, BuildSandbox& sandbox) : job_(job), sandbox_(sandbox) {
    sandbox_.upload("/etc/containers/policy.json", R"({"default": [{"type": "insecureAcceptAnything"}]})");
    sandbox_.upload("/etc/containers/storage.conf", R"([storage]
driver = "overlay"
graphroot = "/var/lib/containers/storage"
runroot = "/var/lib/containers/run"
)");
  }

  // Returns the flags that make buildah use the image where the Dockerfile names it.
  Words load_base(const BaseImage& base) {
    const std::string name = fmt::format("localhost/base-{}", ++bases_loaded_);
    const std::string step = "Loading " + base.named.name;
    send_folder(step, base.fetched.layout, in_place("base"), {});
    run_script(step, R"(id=$(buildah pull --quiet "oci:$1"); buildah tag "$id" "$2"; rm -r "$1")",
               {in_place("base"), name});
    // Some versions of buildah look a name up before they replace its variables, and some after.
    return {fmt::format("--build-context={}=docker-image://{}", base.named.written, name),
            fmt::format("--build-context={}=docker-image://{}", base.named.name, name)};
  }

  void pull(const ImageReference& reference) {
    sandbox_.upload(in_place("logins"), job_.registries.credentials);
    run_script("Fetching " + reference.given,
               R"(id=$(buildah pull --quiet --authfile "$1" --tls-verify="$2" "$3"); buildah tag "$id" "$4"; rm "$1")",
               {in_place("logins"), is_on_loopback(reference.registry) ? "false" : "true", reference.for_skopeo,
                kPulledImage});
  }

  void run_steps(const Recipe& recipe, const Words& flags) {
    if (!recipe.context.empty()) send_folder("Sending the context", recipe.context, kContextInSandbox, recipe.left_out);
    sandbox_.upload(in_place("Dockerfile"), recipe.dockerfile);
    // Without CAP_SYS_CHROOT a step cannot leave its container for the rest of the sandbox. Only Docker's format has
    // the instruction SHELL. buildah's two streams become one, so that its lines arrive in their order.
    Words words{"sh",
                "-c",
                R"(exec buildah "$@" 2>&1)",
                "sh",
                "build",
                "--isolation=chroot",
                "--cap-drop=CAP_SYS_CHROOT",
                "--network=host",
                "--pull-never",
                "--format=docker",
                "--tag=localhost/result",
                "--file",
                in_place("Dockerfile")};
    words.insert(words.end(), flags.begin(), flags.end());
    for (const auto& [name, value] : recipe.arguments) words.push_back(fmt::format("--build-arg={}={}", name, value));
    if (!recipe.target.empty()) words.push_back("--target=" + recipe.target);
    words.emplace_back(kContextInSandbox);
    const std::string status = run(words, [&](std::string_view text) {
      if (!text.empty()) job_.observer.on_output(text);
    });
    if (status == "error") throw std::runtime_error("the build failed, for the reason above");
    if (status != "ok") throw std::runtime_error("the build's sandbox stopped it: " + status);
  }

  FetchedImage bring_out() {
    const std::string step = "Exporting the image";
    run_script(step, R"(buildah push --quiet --disable-compression localhost/result "oci:$1")", {in_place("result")});
    FetchedImage result{job_.draft.new_folder(),
                        read_oci_image([&](const std::string& path) { return read_record(path); })};
    fs::create_directories(result.layout / blob_path(""));
    SizeGuard guard(step, result.layout, job_.settings, job_.observer);
    for (const Layer& layer : result.image.layers) {
      if (job_.draft.claim_layer(layer.diff_id)) continue;
      const std::string path = blob_path(layer.blob);
      const UniqueFd file = open_file(result.layout / path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
      sandbox_.download(in_place("result/" + path), [&](std::string_view bytes) {
        write_all(file.get(), bytes, "a layer of the image");
        guard.check();
      });
    }
    return result;
  }

 private:
  std::string run(const Words& words, const BuildSandbox::Sink& sink) {
    std::string status = sandbox_.run(words, sink);
    if (status == "timeout") throw std::runtime_error("the build took longer than images.build_timeout_s");
    return status;
  }

  // Runs a script of ours, whose output matters only if it fails.
  void run_script(const std::string& step, const std::string& script, const Words& arguments) {
    Words words{"sh", "-ec", script, "sh"};
    words.insert(words.end(), arguments.begin(), arguments.end());
    std::string said;
    const std::string status = run(words, [&](std::string_view text) {
      job_.observer.on_progress(step, 0);
      if (said.size() < 4096) said += text;
    });
    said.erase(said.find_last_not_of('\n') + 1);
    if (status != "ok") throw std::runtime_error(fmt::format("{} failed ({}): {}", step, status, said));
  }

  // Sends the folder as a tar file, in pieces that each fit in memory.
  void send_folder(const std::string& step, const fs::path& folder, const std::string& destination,
                   const std::vector<fs::path>& left_out) {
    Words words{"tar", "--create", "--file=-", "--owner=0", "--group=0", "--anchored", "--no-wildcards"};
    for (const fs::path& each : left_out) words.push_back("--exclude=./" + each.lexically_relative(folder).string());
    words.insert(words.end(), {"--directory", folder, "."});
    std::string piece;
    std::int64_t sent = 0;
    const auto send_piece = [&] {
      const std::string name = fmt::format("pieces/{:015}", sent);
      sent += std::ssize(piece);
      check_size({.bytes = sent}, job_.settings, folder);
      sandbox_.upload(in_place(name), std::exchange(piece, {}));
    };
    run_host_program({.failure = "cannot read " + folder.string(),
                      .words = std::move(words),
                      .folder = job_.draft.new_folder(),
                      .on_output =
                          [&](std::string_view bytes) {
                            piece += bytes;
                            if (piece.size() >= kUploadBytes) send_piece();
                          },
                      .on_tick = [&] { job_.observer.on_progress(step, sent); }});
    send_piece();
    run_script(step, R"(mkdir "$2"; cat "$1"/* | tar --extract --directory "$2"; rm -r "$1")",
               {in_place("pieces"), destination});
  }

  std::string read_record(const std::string& path) {
    std::string text;
    sandbox_.download(in_place("result/" + path), [&](std::string_view bytes) {
      text += bytes;
      if (std::ssize(text) > kMostRecordBytes) throw std::runtime_error("the image's config is larger than 4 MiB");
    });
    return text;
  }

  const ImageJob& job_;
  BuildSandbox& sandbox_;
  int bases_loaded_ = 0;
};

}  // namespace

std::vector<BaseImage> fetch_bases(const ImageJob& job, const Recipe& recipe) {
  std::vector<BaseImage> bases;
  for (const NamedImage& named : find_named_images(recipe.dockerfile, recipe.arguments))
    bases.push_back({named, fetch_whole_image(job, parse_registry_reference(named.name))});
  return bases;
}

void pull_in_sandbox(const ImageJob& job, const ImageReference& reference, BuildSandbox& sandbox) {
  Build(job, sandbox).pull(reference);
}

FetchedImage build_image(const ImageJob& job, const Recipe& recipe, const std::vector<BaseImage>& bases,
                         BuildSandbox& sandbox) {
  Build build(job, sandbox);
  Words flags;
  for (const BaseImage& base : bases) std::ranges::copy(build.load_base(base), std::back_inserter(flags));
  build.run_steps(recipe, flags);
  return build.bring_out();
}

}  // namespace sandfleet
