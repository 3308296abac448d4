#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "async/task.hpp"

namespace sandfleet {

class Context;
class LongLivedSandbox;
enum class Language : std::uint8_t;

// The contexts of one long-lived sandbox, which owns the table. Each language has a default context, whose id is the
// language's name. Its calls throw Refused.
class ContextTable {
 public:
  explicit ContextTable(LongLivedSandbox& sandbox);

  [[nodiscard]] std::shared_ptr<Context> find(std::string_view id) const;
  [[nodiscard]] const std::vector<std::shared_ptr<Context>>& all() const { return contexts_; }

  // Makes the context's `folder` if it is missing.
  [[nodiscard]] Task<std::shared_ptr<Context>> add(Language language, std::string folder);

  // A default context cannot be removed, and is only restarted.
  void remove(std::string_view id);

 private:
  LongLivedSandbox& sandbox_;
  std::vector<std::shared_ptr<Context>> contexts_;
};

}  // namespace sandfleet
