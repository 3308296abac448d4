#include "services/sandboxes/context_kernel.hpp"

#include <csignal>

#include "services/sandboxes/process_notes.hpp"

namespace sandfleet {

void Context::Kernel::kill(std::string why) {
  if (why_killed.empty()) why_killed = std::move(why);
  process->set_note({});
  process->signal(SIGKILL);
}

void Context::Kernel::write_note(std::optional<Duration> deadline) const {
  if (why_killed.empty()) process->set_note(encode_note(KernelNote{context, cells, deadline}));
}

Task<> Context::Kernel::pump(std::shared_ptr<Kernel> self) {
  for (;;) {
    ProcessEvent next = co_await self->process->next_event();
    const bool is_last = !std::holds_alternative<Output>(next);
    self->event = std::move(next);
    self->changed.notify();
    if (is_last) co_return;
    while (self->event && self->is_in_cell) co_await self->changed.wait();
    if (self->event) self->skip(std::get<Output>(*self->event));
    self->event.reset();
  }
}

Task<ProcessEvent> Context::Kernel::next_event() {
  while (!event) co_await changed.wait();
  changed.notify();
  co_return std::exchange(event, std::nullopt).value_or(SandboxLost());
}

void Context::Kernel::skip(const Output& output) {
  if (output.stream == OutputStream::err || marks_its_messages(language)) return;
  const std::size_t end = output.bytes.rfind('\n');
  if (end != std::string::npos) {
    unread.clear();
    is_dropping_line = false;
  }
  if (!is_dropping_line) unread.append(output.bytes, end + 1);
  if (unread.size() > kLongestShortMessageBytes) drop_line();
}

void Context::Kernel::drop_line() {
  unread.clear();
  unread.shrink_to_fit();
  is_dropping_line = true;
}

}  // namespace sandfleet
