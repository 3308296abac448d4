#pragma once

#include <chrono>
#include <optional>

#include "guest/cell_processes.hpp"
#include "guest/child.hpp"
#include "guest/guest_channel.hpp"
#include "guest/stream.hpp"

namespace sandfleet {

// The stream of one process: writes the process's files, starts it, and relays its input, output and exit code.
class ProcessStream final : public Stream {
 public:
  // `standby` belongs to the supervisor. The stream takes it over if the daemon asks for the waiting interpreter.
  ProcessStream(GuestChannel& channel, std::uint32_t id, std::optional<Child>& standby)
      : channel_(channel), id_(id), standby_(standby) {}

  void handle(const Frame& frame) override;
  void watch(PollSet& poll) const override;
  bool advance(const PollSet& poll) override;
  void child_exited(pid_t pid, int code) override;

 private:
  using SteadyClock = std::chrono::steady_clock;

  void stage(const Frame& frame);
  void start_program(PayloadReader payload);
  void start_command(PayloadReader payload);

  // Returns why the program could not be executed, if it could not.
  std::optional<std::string> start(const Launch& launch, bool wants_standby, Terminal terminal);
  void signal(int number);
  bool discard_late_output(const PollSet& poll);
  void consume_input(std::size_t bytes);
  void feed_input();
  void read_control();
  void note_exit(int code);
  std::size_t forward(UniqueFd& pipe, FrameType type, std::size_t most);
  void fail(GuestFailure kind, std::string_view cause);

  GuestChannel& channel_;
  std::uint32_t id_;
  std::optional<Child>& standby_;
  bool has_failed_ = false;
  bool is_command_ = false;
  bool has_terminal_ = false;
  bool has_reported_exit_ = false;

  std::string file_path_;
  UniqueFd file_;

  Child child_;
  CellProcesses cell_processes_;  // Used only if the child is a context's kernel.
  SteadyClock::time_point quiet_until_;
  ReceiveWindow input_window_;
  std::string input_;
  bool input_ended_ = false;
  std::size_t credit_ = kWindowBytes;

  std::optional<int> exit_code_;
  std::size_t output_left_ = 0;  // Bytes that were in the pipes at the exit, and have not been sent yet.
  std::size_t error_left_ = 0;
};

}  // namespace sandfleet
