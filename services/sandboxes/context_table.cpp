#include "services/sandboxes/context_table.hpp"

#include <fmt/core.h>

#include <csignal>

#include "os/random.hpp"
#include "services/sandboxes/context.hpp"
#include "services/sandboxes/count_limit.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"
#include "services/sandboxes/process_notes.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostContexts = 64;

}  // namespace

ContextTable::ContextTable(LongLivedSandbox& sandbox, const std::vector<ContextRecord>& added) : sandbox_(sandbox) {
  replace(added);
}

void ContextTable::replace(const std::vector<ContextRecord>& added) {
  for (const std::shared_ptr<Context>& context : std::exchange(contexts_, {})) context->abandon();
  add_default(Language::python);
  add_default(Language::javascript);
  for (const auto& [id, language, folder] : added)
    contexts_.push_back(std::make_shared<Context>(sandbox_, id, language_named(language), folder));
}

std::shared_ptr<Context> ContextTable::add_default(Language language) {
  return contexts_.emplace_back(
      std::make_shared<Context>(sandbox_, std::string(name_of(language)), language, /*folder=*/""));
}

std::shared_ptr<Context> ContextTable::find_or_null(std::string_view id) {
  if (const auto found = std::ranges::find(contexts_, id, &Context::id); found != contexts_.end()) return *found;
  for (const Language language : {Language::typescript, Language::bash, Language::r, Language::java}) {
    if (id == name_of(language)) return add_default(language);
  }
  return nullptr;
}

std::shared_ptr<Context> ContextTable::find(std::string_view id) {
  std::shared_ptr<Context> found = find_or_null(id);
  if (!found) throw Refused(RefusalCode::not_found, fmt::format("there is no context {}", id.substr(0, 100)));
  return found;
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
  contexts_.push_back(context);
  sandbox_.write_record();
  co_await sandbox_.commit();
  co_return context;
}

Task<> ContextTable::remove(std::string id) {
  const std::shared_ptr<Context> removed = find(id);
  removed->restart();
  if (id == name_of(removed->language())) co_return;
  std::erase(contexts_, removed);
  sandbox_.write_record();
  co_await sandbox_.commit();
}

std::vector<ContextRecord> ContextTable::records() const {
  std::vector<ContextRecord> added;
  for (const std::shared_ptr<Context>& context : contexts_) {
    const std::string language(name_of(context->language()));
    if (context->id() != language) added.push_back({context->id(), language, context->folder()});
  }
  return added;
}

void ContextTable::adopt(const KernelNote& note, std::unique_ptr<Process> process, bool reseeds) {
  std::shared_ptr<Context> found = find_or_null(note.context);
  if (!found) return process->signal(SIGKILL);
  Context::adopt(std::move(found), note, std::move(process), reseeds);
}

}  // namespace sandfleet
