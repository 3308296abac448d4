#include "guest/name_server.hpp"

#include <sys/socket.h>

#include <array>

namespace sandfleet {

std::optional<NameServer::Question> NameServer::receive() {
  std::array<char, 512> message{};  // Any question fits.
  sockaddr_in asker{};
  socklen_t asker_size = sizeof asker;
  const ssize_t size =
      ::recvfrom(fd(), message.data(), message.size(), 0, reinterpret_cast<sockaddr*>(&asker), &asker_size);
  std::optional<DnsQuery> query = parse_dns_query(std::string_view(message.data(), std::max<ssize_t>(size, 0)));
  if (!query) return std::nullopt;
  Question question{std::move(*query), asker};
  if (question.query.asks_for_ipv4) return question;
  send(question, dns_reply(question.query, DnsCode::no_error));
  return std::nullopt;
}

void NameServer::answer(const Question& question, Verdict verdict) {
  const DnsQuery& query = question.query;
  if (verdict == Verdict::yes)
    return send(question, dns_reply(query, DnsCode::no_error, stand_ins_.address_for(query.name)));
  send(question, dns_reply(query, verdict == Verdict::no ? DnsCode::no_such_name : DnsCode::server_failure));
}

// A reply that cannot be sent is dropped, and the program asks again.
void NameServer::send(const Question& question, const std::string& reply) {
  ::sendto(fd(), reply.data(), reply.size(), 0, reinterpret_cast<const sockaddr*>(&question.asker),
           sizeof question.asker);
}

void LookupStream::watch(PollSet& poll) const {
  if (!question_) poll.watch(server_.fd(), POLLIN);
}

void LookupStream::proceed(const PollSet& poll) {
  if (question_ || !poll.is_ready(server_.fd())) return;
  question_ = server_.receive();
  if (question_) channel_.send(FrameType::started, id_, PayloadWriter().text(question_->query.name).bytes());
}

void LookupStream::receive(const Frame& frame) {
  if (frame.type != FrameType::verdict || !question_) return;
  server_.answer(*question_, static_cast<Verdict>(PayloadReader(frame.payload).number()));
  finish();
}

}  // namespace sandfleet
