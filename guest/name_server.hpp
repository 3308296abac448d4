#pragma once

#include <netinet/in.h>

#include <optional>

#include "guest/dns_message.hpp"
#include "guest/file_streams.hpp"
#include "guest/stand_ins.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// A sandbox's DNS server. It gives each name that the daemon approves an IPv4 stand-in, whichever kinds of address the
// name really has. Queries wait in the socket until the daemon has a LookupStream open for them. It also gets
// the queries that programs send to servers outside (spawn_nftables.cpp).
class NameServer {
 public:
  struct Question {
    DnsQuery query;
    sockaddr_in asker{};
    in_addr asked{};  // The server that the program addressed. It takes an answer only from there.
  };

  NameServer(UniqueFd socket, StandIns& stand_ins) : socket_(std::move(socket)), stand_ins_(stand_ins) {}

  [[nodiscard]] int fd() const { return socket_.get(); }

  // Reads one query, and returns it if it needs the daemon's verdict. Any other gets an empty answer at once.
  [[nodiscard]] std::optional<Question> receive();
  void answer(const Question& question, Verdict verdict);

 private:
  void send(const Question& question, std::string reply);

  UniqueFd socket_;
  StandIns& stand_ins_;
};

// Puts one program's question to the daemon, and passes the verdict back.
class LookupStream final : public FileStream {
 public:
  LookupStream(GuestChannel& channel, std::uint32_t id, NameServer& server)
      : FileStream(channel, id), server_(server) {}

  void watch(PollSet& poll) const override;

 private:
  void receive(const Frame& frame) override;
  void proceed(const PollSet& poll) override;

  NameServer& server_;
  std::optional<NameServer::Question> question_;
};

}  // namespace sandfleet
