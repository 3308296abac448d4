// A context's kernel, in guest/runners/, reads requests and writes messages, each a line of JSON.
//
//     request   {"code", "env", "count"}
//     messages  {"type": "begun"}, then any of the next three, then {"type": "done"}
//               {"type": "stdout" or "stderr", "text"}
//               {"type": "result", "is_main", "is_cut", "formats": {"text", "html", "png", ...}}
//               {"type": "error", "name", "value", "traceback", "is_cut"}
//
// Every format is a string. Those of `json`, `data` and `chart` hold JSON, which reaches the client as it is.
//
// A daemon that adopts a kernel sends {"sync": TEXT} on a new line. The kernel skips any line that is not JSON, and
// answers {"type": "synced", "text": TEXT} once no cell is running. What comes before that is for an earlier daemon.
// In a fork of the sandbox the request also has "reseeds": true, and the kernel first reseeds its random generators.
//
// A cell is interrupted only after its `begun`, and in a way that the kernel must notice before it reads its next
// request, so an interrupt that comes too late finds no cell. Python gets SIGINT on the thread that reads requests
// (guest/cell_signals.hpp). Node handles signals some time after they come, so it gets a request, {"interrupt": true}.
//
// Bash is interrupted as Python is. context_bash.hpp says how its requests and messages differ.
//
// R and Java have no JSON parser of their own, so a request to them is a line of words: `cell CODE [NAME VALUE]... end`
// with each text as `x` and its bytes in hex, or `sync TEXT RESEEDS end`. They send messages as bash does. R is
// interrupted as Python is, and Java gets the request `interrupt end`.
#pragma once

#include "services/sandboxes/context.hpp"

namespace sandfleet {

// `count` is the cell's number in its context.
[[nodiscard]] std::string cell_request(Language language, CodeCell cell, int count);
[[nodiscard]] std::string sync_request(Language language, std::string_view text, bool reseeds);

// One line from a kernel. Which of its fields are set depends on its type.
struct KernelMessage {
  std::string type;
  std::string text;
  std::optional<CellResult> result;
  CellError error;
  bool is_cut = false;
};

[[nodiscard]] KernelMessage decode_kernel_message(const std::string& line);

}  // namespace sandfleet
