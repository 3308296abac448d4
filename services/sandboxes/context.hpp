#pragma once

#include <list>
#include <map>
#include <nlohmann/json.hpp>

#include "async/condition.hpp"
#include "async/task.hpp"
#include "core/outcome.hpp"
#include "core/process.hpp"
#include "core/template.hpp"

namespace sandfleet {

class LongLivedSandbox;
class Process;
struct KernelNote;

enum class Language : std::uint8_t { python, javascript, typescript, bash, r, java };

// Throws Refused for a language that has no kernel.
[[nodiscard]] Language language_named(std::string_view name);
[[nodiscard]] std::string_view name_of(Language language);
[[nodiscard]] inline bool runs_in_node(Language language) {
  return language == Language::javascript || language == Language::typescript;
}

// Whether the kernel's messages come among its cells' output, as context_bash.hpp describes.
[[nodiscard]] inline bool marks_its_messages(Language language) {
  return language == Language::bash || language == Language::r || language == Language::java;
}

struct CodeCell {
  std::string code;
  Environment env;  // For this cell only.
  std::optional<Duration> timeout;
};

struct CellResult {
  bool is_main = false;              // The value of the last expression, and not something displayed on the way.
  nlohmann::json::object_t formats;  // Those that are text, or base64.
  std::map<std::string, std::string>
      verbatim_formats;  // `json`, `data` and `chart`, each as one line of JSON in ASCII.
  std::size_t bytes = 0;
};

struct CellError {
  std::string name;
  std::string value;
  std::string traceback;
};

// Receives one cell's output. The cell goes no faster than these calls complete.
class CellListener {
 public:
  virtual ~CellListener() = default;
  [[nodiscard]] virtual const std::string& tenant() const = 0;  // Large messages are decoded in this tenant's turn.
  virtual void on_begin(int count) = 0;
  // Called as a long message from the kernel grows, with its size so far, and with 0 once it has been passed on.
  [[nodiscard]] virtual Task<> make_room(std::size_t message_bytes) = 0;
  [[nodiscard]] virtual Task<> on_output(Output output) = 0;
  [[nodiscard]] virtual Task<> on_result(CellResult result) = 0;
};

struct CellEnd {
  RunStatus status = RunStatus::ok;
  std::optional<CellError> error;
  bool has_lost_context = false;
  bool is_truncated = false;  // A result or the error was too large to pass on whole.
};

// An interpreter that keeps its state from one cell to the next. Its process, the kernel, starts with the first cell.
// The sandbox's ContextTable owns it, and a request that shares it must keep the sandbox too.
class Context {
 public:
  // An empty `folder` stands for the work folder.
  Context(LongLivedSandbox& sandbox, std::string id, Language language, std::string folder)
      : sandbox_(sandbox), id_(std::move(id)), language_(language), folder_(std::move(folder)) {}

  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] Language language() const { return language_; }
  [[nodiscard]] const std::string& folder() const;

  // Cells run in the order that they come. `stop` interrupts this cell.
  [[nodiscard]] Task<CellEnd> execute(CodeCell cell, CellListener& listener, std::stop_token stop);

  void interrupt();

  // Ends the interpreter, and with it any cell that is running.
  void restart();

  // As `restart`, for a context that the sandbox no longer has. The cells that wait for it fail.
  void abandon();

  // Takes over the kernel that an earlier daemon started. A cell that is running goes on, within its time limit, and
  // later cells wait for it. Its output is dropped. With `reseeds`, the kernel's random generators then get new seeds.
  static void adopt(std::shared_ptr<Context> self, const KernelNote& note, std::unique_ptr<Process> process,
                    bool reseeds);

 private:
  struct Kernel;
  class Execution;

  [[nodiscard]] ProcessSpec kernel_spec() const;
  // Lets `work` use the kernel through `execution`, and interrupts it after `time`.
  [[nodiscard]] Task<CellEnd> supervise(Execution& execution, Task<CellEnd> work, std::optional<Duration> time);
  static Task<> await_adopted_cell(std::shared_ptr<Context> self, std::shared_ptr<LongLivedSandbox> sandbox,
                                   std::optional<Duration> deadline, std::string sync);

  LongLivedSandbox& sandbox_;
  std::string id_;
  Language language_;
  std::string folder_;
  std::shared_ptr<Kernel> kernel_;
  std::list<const CodeCell*> queue_;  // Null stands for the cell of an earlier daemon.
  Condition moved_;
  Execution* running_ = nullptr;
  bool is_abandoned_ = false;
  std::optional<CellEnd> unreported_loss_;  // How an adopted kernel ended, which the next cell is told.
};

}  // namespace sandfleet
