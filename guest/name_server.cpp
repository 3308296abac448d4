#include "guest/name_server.hpp"

#include <sys/socket.h>

#include <array>
#include <cstring>

namespace sandfleet {
namespace {

// The control message of a packet that has IP_PKTINFO and no other.
struct AddressNote {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(in_pktinfo))> bytes{};
};

msghdr packet_of(sockaddr_in& peer, iovec& content, AddressNote& note) {
  return {.msg_name = &peer,
          .msg_namelen = sizeof peer,
          .msg_iov = &content,
          .msg_iovlen = 1,
          .msg_control = note.bytes.data(),
          .msg_controllen = note.bytes.size()};
}

}  // namespace

std::optional<NameServer::Question> NameServer::receive() {
  const int on = 1;
  ::setsockopt(fd(), SOL_IP, IP_PKTINFO, &on, sizeof on);  // Each time, as a restore by CRIU may lose the option.
  std::array<char, 512> message{};                         // Any question fits.
  sockaddr_in asker{};
  iovec content{message.data(), message.size()};
  AddressNote note;
  msghdr packet = packet_of(asker, content, note);
  const ssize_t size = ::recvmsg(fd(), &packet, 0);
  std::optional<DnsQuery> query = parse_dns_query(std::string_view(message.data(), std::max<ssize_t>(size, 0)));
  if (!query) return std::nullopt;
  in_pktinfo addresses{};
  if (const cmsghdr* header = CMSG_FIRSTHDR(&packet)) std::memcpy(&addresses, CMSG_DATA(header), sizeof addresses);
  Question question{std::move(*query), asker, addresses.ipi_addr};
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
void NameServer::send(const Question& question, std::string reply) {
  sockaddr_in asker = question.asker;
  iovec content{reply.data(), reply.size()};
  AddressNote note;
  const msghdr packet = packet_of(asker, content, note);
  const cmsghdr header{.cmsg_len = CMSG_LEN(sizeof(in_pktinfo)), .cmsg_level = SOL_IP, .cmsg_type = IP_PKTINFO};
  const in_pktinfo addresses{.ipi_spec_dst = question.asked};
  std::memcpy(note.bytes.data(), &header, sizeof header);
  std::memcpy(&note.bytes.at(CMSG_LEN(0)), &addresses, sizeof addresses);
  ::sendmsg(fd(), &packet, 0);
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
