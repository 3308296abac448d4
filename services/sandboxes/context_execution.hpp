#pragma once

#include <array>

#include "backends/time_limit.hpp"
#include "services/runs/output_capture.hpp"
#include "services/sandboxes/context_bash.hpp"
#include "services/sandboxes/context_kernel.hpp"

namespace sandfleet {

// One cell's turn with the kernel.
class Context::Execution {
 public:
  Execution(LongLivedSandbox& sandbox, Language language, std::shared_ptr<Kernel> kernel, CellListener& listener);

  void interrupt(RunStatus why);
  [[nodiscard]] Task<CellEnd> run(CodeCell cell, Duration deadline);
  // Waits until an adopted kernel has answered the `sync_request` with this text. It then has no cell running, and has
  // sent everything for the earlier daemon.
  [[nodiscard]] Task<CellEnd> await_sync(std::string text);

 private:
  [[nodiscard]] Task<CellEnd> await_end();
  // A cell may catch an interrupt, or be in code that does not see one.
  void repeat_interrupt();
  void send_interrupt();
  [[nodiscard]] Task<> pass_on(OutputStream stream, std::string text);
  [[nodiscard]] Task<> read_bash_stream(Output output);
  [[nodiscard]] Task<> read_marked_line(std::string line);
  [[nodiscard]] Task<> read_messages(std::string bytes);
  [[nodiscard]] Task<> read_message(std::string line);
  [[nodiscard]] Task<CellEnd> describe_loss(ProcessEvent last);

  LongLivedSandbox& sandbox_;
  Language language_;
  std::shared_ptr<Kernel> kernel_;
  CellListener& listener_;
  std::unique_ptr<Alarm> repeat_alarm_;
  TimeLimit kill_deadline_;  // From the first interrupt until the kernel is killed.
  // For output that is not inside messages. It has no limit, and only holds back the start of an unfinished character.
  OutputCapture raw_output_{SIZE_MAX / 4, /*is_text=*/true};
  std::array<BashStream, 2> bash_streams_;  // Indexed by OutputStream.
  Duration deadline_{};
  std::string awaited_sync_;
  std::optional<RunStatus> interruption_;
  bool is_awaiting_kernel_ = false;
  bool was_interrupted_at_work_ = false;
  bool has_begun_ = false;
  bool has_stderr_begun_ = language_ == Language::bash;       // Bash does not announce it.
  int awaited_ends_ = marks_its_messages(language_) ? 2 : 1;  // Such a kernel ends a cell on each of its streams.
  CellEnd end_;
};

}  // namespace sandfleet
