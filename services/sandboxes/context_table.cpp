#include "services/sandboxes/context_table.hpp"

#include <fmt/core.h>

#include "os/random.hpp"
#include "services/sandboxes/context.hpp"
#include "services/sandboxes/count_limit.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostContexts = 64;

}  // namespace

ContextTable::ContextTable(LongLivedSandbox& sandbox) : sandbox_(sandbox) {
  for (const Language language : {Language::python, Language::javascript}) {
    contexts_.push_back(
        std::make_shared<Context>(sandbox, std::string(name_of(language)), language, sandbox.spec().work_folder));
  }
}

std::shared_ptr<Context> ContextTable::find(std::string_view id) const {
  const auto found = std::ranges::find(contexts_, id, &Context::id);
  if (found == contexts_.end())
    throw Refused(RefusalCode::not_found, fmt::format("there is no context {}", id.substr(0, 100)));
  return *found;
}

Task<std::shared_ptr<Context>> ContextTable::add(Language language, std::string folder) {
  require_fewer(contexts_.size(), kMostContexts, "contexts");
  FileRequest making{FileOperation::make_folder, sandbox_.absolute(folder)};
  auto context = std::make_shared<Context>(sandbox_, random_hex(32), language, making.path);
  const std::shared_ptr<Files> files = sandbox_.files();
  try {
    co_await files->carry_out(std::move(making), std::stop_token());
  } catch (const Refused& refused) {
    if (refused.code() != RefusalCode::already_exists) throw;
  }
  co_return contexts_.emplace_back(std::move(context));
}

void ContextTable::remove(std::string_view id) {
  const std::shared_ptr<Context> removed = find(id);
  removed->restart();
  if (id != name_of(removed->language())) std::erase(contexts_, removed);
}

}  // namespace sandfleet
