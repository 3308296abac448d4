// How the daemon talks to a bash context's kernel, guest/runners/kernel.sh. Bash can neither parse JSON nor wrap its
// children's output in it, so this kernel differs from those of kernel_messages.hpp in two ways:
//
//   - A request is a line of shell code that sets variables. It ends with a tab, which shows that it is whole.
//   - Output goes to the two streams as it is. Each message comes among it, after a mark. `done` and `synced` come on
//     both streams, so that the daemon knows when it has all of a cell's output.
//
// The kernels of R and Java send their messages in the same way, with these differences:
//
//   - Their mark begins with the record separator, as R cannot print NUL.
//   - A long message comes on stdout in parts. Each begins with `+`, except the last, which begins with `=`.
//   - They send {"type": "stderr_begun"} on stderr. What is there before it, such as Java's greeting, is no cell's.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/template.hpp"

namespace sandfleet {

[[nodiscard]] std::string bash_cell_request(std::string_view code, const Environment& env);
[[nodiscard]] std::string bash_sync_request(std::string_view text, bool reseeds);

// Separates the messages from the output in one stream of such a kernel.
class BashStream {
 public:
  struct Piece {
    bool is_message = false;
    std::string text;
  };

  BashStream() = default;
  explicit BashStream(char first_of_mark) { mark_.front() = first_of_mark; }

  // Bytes that may be the beginning of a message are held back for the next call.
  [[nodiscard]] std::vector<Piece> add(std::string_view bytes);

 private:
  std::string mark_{"\0sandfleet:", 11};
  std::string held_;
};

}  // namespace sandfleet
