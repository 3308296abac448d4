#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "async/task.hpp"
#include "services/sandboxes/sandbox_record.hpp"

namespace sandfleet {

class Context;
class Process;
struct KernelNote;
class LongLivedSandbox;
enum class Language : std::uint8_t;

// The contexts of one long-lived sandbox, which owns the table. Each language has a default context, whose id is the
// language's name. Those of TypeScript and bash join the table when they are first named. Its calls throw Refused.
class ContextTable {
 public:
  ContextTable(LongLivedSandbox& sandbox, const std::vector<ContextRecord>& added);

  [[nodiscard]] std::shared_ptr<Context> find(std::string_view id);
  [[nodiscard]] const std::vector<std::shared_ptr<Context>>& all() const { return contexts_; }

  // Makes the context's `folder` if it is missing.
  [[nodiscard]] Task<std::shared_ptr<Context>> add(Language language, std::string folder);

  // A default context cannot be removed, and is only restarted.
  [[nodiscard]] Task<> remove(std::string id);

  // The contexts that have been added.
  [[nodiscard]] std::vector<ContextRecord> records() const;
  // Takes over a kernel that an earlier daemon started.
  void adopt(const KernelNote& note, std::unique_ptr<Process> process, bool reseeds);
  // Abandons all contexts, and makes the default ones and these anew.
  void replace(const std::vector<ContextRecord>& added);

 private:
  [[nodiscard]] std::shared_ptr<Context> find_or_null(std::string_view id);
  std::shared_ptr<Context> add_default(Language language);

  LongLivedSandbox& sandbox_;
  std::vector<std::shared_ptr<Context>> contexts_;
};

}  // namespace sandfleet
