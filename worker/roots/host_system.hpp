// The root of a template that names no image: the host's programs, in a system that is otherwise as new. Nothing is
// copied but some small files, so it is ready in milliseconds however much the host has installed.
#pragma once

#include <string>

#include "core/template.hpp"
#include "worker/roots/overlay.hpp"
#include "worker/roots/template_packages.hpp"

namespace sandfleet {

// Why the host's /usr and the folder `packages`, if any, cannot be layers, or nothing if they can. `mapping` is any
// user namespace.
[[nodiscard]] std::string why_no_host_system(int mapping, const std::string& packages);

// Writes /etc, /var and the rest into the empty folder `layer`, and prepares the empty folder `view`.
void write_host_system(const std::string& layer, const std::string& view, const Template& spec,
                       const TemplatePackages& packages);

// Adds the host's programs and the folder `packages`, if any, which belong below that `layer`.
void add_host_programs(Overlay& overlay, const std::string& view, const std::string& packages);

}  // namespace sandfleet
