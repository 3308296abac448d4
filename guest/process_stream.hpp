#pragma once

#include <chrono>
#include <optional>

#include "guest/cell_processes.hpp"
#include "guest/child.hpp"
#include "guest/guest_channel.hpp"
#include "guest/output_log.hpp"
#include "guest/stream.hpp"

namespace sandfleet {

// What the process streams of one supervisor share.
struct SharedByProcesses {
  std::optional<Child> standby;  // A stream takes it over if the daemon asks for the waiting interpreter.
  std::uint64_t exits = 0;       // Counts the exits of processes that have a note.
};

// The stream of one process: writes the process's files, starts it, and relays its input, output and exit code. With a
// note from the daemon, the stream outlives its channel, and stays after the exit until 16 more processes have exited.
class ProcessStream final : public Stream {
 public:
  ProcessStream(GuestChannel& channel, std::uint32_t id, SharedByProcesses& shared)
      : channel_(channel), id_(id), shared_(shared) {}

  void handle(const Frame& frame) override;
  void watch(PollSet& poll) const override;
  bool advance(const PollSet& poll) override;
  void child_exited(pid_t pid, int code) override;
  bool detach() override;
  [[nodiscard]] bool is_adoptable() const override;

 private:
  using SteadyClock = std::chrono::steady_clock;

  void stage(const Frame& frame);
  void start_program(PayloadReader payload);
  void start_command(PayloadReader payload);

  // Returns why the program could not be executed, if it could not.
  std::optional<std::string> start(const Launch& launch, bool wants_standby, Terminal terminal);
  void signal(int number);
  void attach(std::uint32_t id);
  void report_exit();
  bool discard_late_output(const PollSet& poll);
  void consume_input(std::size_t bytes);
  void feed_input();
  void read_control();
  void note_exit(int code);
  std::size_t forward(UniqueFd& pipe, FrameType type, std::size_t most);
  void fail(GuestFailure kind, std::string_view cause);

  GuestChannel& channel_;
  std::uint32_t id_;
  SharedByProcesses& shared_;
  bool is_attached_ = true;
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
  std::size_t earlier_input_bytes_ = 0;  // The part of `input_` that came over an earlier channel, and earns no credit.
  std::size_t credit_ = kWindowBytes;

  std::optional<int> exit_code_;
  std::size_t output_left_ = 0;  // Bytes that were in the pipes at the exit, and have not been sent yet.
  std::size_t error_left_ = 0;

  std::string note_;
  std::optional<OutputLog> log_;
  std::uint64_t exit_number_ = 0;
};

}  // namespace sandfleet
