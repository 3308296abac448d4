#pragma once

#include "backends/image_maker.hpp"
#include "backends/local/worker_link.hpp"

namespace sandfleet {

// `named_images` is as in `collect_images`, and is called on another thread. The link must outlive the result.
[[nodiscard]] std::unique_ptr<ImageMaker> make_worker_images(Executor executor, WorkerLink& worker,
                                                             std::function<std::set<std::string>()> named_images);

}  // namespace sandfleet
