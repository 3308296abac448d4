// A context's kernel, in guest/runners/, reads requests and writes messages, each a line of JSON.
//
//     request   {"code", "env", "count"}
//     messages  {"type": "begun"}, then any of the next three, then {"type": "done"}
//               {"type": "stdout" or "stderr", "text"}
//               {"type": "result", "is_main", "is_cut", "formats": {"text", "html", "png", ...}}
//               {"type": "error", "name", "value", "traceback", "is_cut"}
//
// Every format is a string. Those of `json` and `data` hold JSON text, which reaches the client as it is.
//
// A cell is interrupted only after its `begun`, and in a way that the kernel must notice before it reads its next
// request, so an interrupt that comes too late finds no cell. Python gets SIGINT on the thread that reads requests
// (guest/cell_signals.hpp). Node handles signals some time after they come, so it gets a request, {"interrupt": true}.
#pragma once

#include <list>
#include <map>
#include <nlohmann/json.hpp>

#include "services/sandboxes/hold.hpp"

namespace sandfleet {

enum class Language : std::uint8_t { python, javascript };

// Throws Refused for one that there is no kernel for.
[[nodiscard]] Language language_named(std::string_view name);
[[nodiscard]] std::string_view name_of(Language language);

struct CodeCell {
  std::string code;
  Environment env;  // For this cell only.
  std::optional<Duration> timeout;
};

struct CellResult {
  bool is_main = false;              // The value of the last expression, and not something displayed on the way.
  nlohmann::json::object_t formats;  // Those that are text, or base64.
  std::map<std::string, std::string> verbatim_formats;  // `json` and `data`, each as one line of JSON in ASCII.
  std::size_t bytes = 0;
};

struct CellError {
  std::string name;
  std::string value;
  std::string traceback;
};

// The cell goes no faster than these complete.
class CellListener {
 public:
  virtual ~CellListener() = default;
  [[nodiscard]] virtual const std::string& tenant() const = 0;  // Whose turn the work on large messages takes.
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

// An interpreter that keeps its state from one cell to the next. It starts with its first cell.
class Context {
 public:
  Context(std::shared_ptr<Hold> hold, std::string id, Language language, std::string folder, Environment env)
      : hold_(std::move(hold)),
        id_(std::move(id)),
        language_(language),
        folder_(std::move(folder)),
        env_(std::move(env)) {}

  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] Language language() const { return language_; }
  [[nodiscard]] const std::string& folder() const { return folder_; }

  // Cells run in the order that they come. `stop` interrupts this one.
  [[nodiscard]] Task<CellEnd> execute(CodeCell cell, CellListener& listener, std::stop_token stop);

  void interrupt();

  // Ends the interpreter, and with it any cell that is running.
  void restart();

 private:
  struct Kernel;
  class Execution;

  [[nodiscard]] ProcessSpec kernel_spec() const;

  std::shared_ptr<Hold> hold_;
  std::string id_;
  Language language_;
  std::string folder_;
  Environment env_;
  std::shared_ptr<Kernel> kernel_;
  std::list<const CodeCell*> queue_;
  Condition moved_;
  Execution* running_ = nullptr;
};

}  // namespace sandfleet
