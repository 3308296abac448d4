#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/template.hpp"
#include "images/settings.hpp"

namespace sandfleet {

// The template of the sandbox in which the image for `target` is built. It has the host's programs, so buildah too, and
// `target`'s network. Its limits are `target`'s, but at least those of the built-in `workspace`.
[[nodiscard]] Template builder_template(const Template& target, const ImageSettings& settings);

// A sandbox of that template, which whoever asks for a build makes for it and ends after it. Everything in it is done
// as its root. Nothing that comes out of it is trusted. Failures throw.
class BuildSandbox {
 public:
  using Sink = std::function<void(std::string_view)>;

  virtual ~BuildSandbox() = default;

  // Creates missing folders.
  virtual void upload(const std::string& path, std::string bytes) = 0;
  virtual void download(const std::string& path, const Sink& sink) = 0;

  // Returns the command's `status`, such as "ok", "error" or "timeout". `sink` gets both of its streams, and is
  // also called with no text several times a second.
  [[nodiscard]] virtual std::string run(const std::vector<std::string>& words, const Sink& sink) = 0;
};

}  // namespace sandfleet
