// In nft's own language, the rules for IPv4 are these. Those for IPv6 lack the first, and differ otherwise only in
// their addresses.
//
//     type filter hook prerouting priority 0
//     udp dport 53 @th,96,16 1 ip daddr != 127.0.0.0/8 ip daddr != 198.18.0.1 tproxy to 127.0.0.1:53 accept
//     meta l4proto != tcp accept
//     tcp flags & (syn | ack) != syn accept
//     ip daddr 198.18.0.1 accept
//     ip daddr 127.0.0.0/8 socket transparent 0 accept    # A server of the sandbox's own listens there.
//     meta mark != 1 meta pkttype set other accept        # TCP ignores such a packet, but a raw socket gets it.
//     tproxy to 127.0.0.1:53
//
// They keep no state, so a sandbox takes no room in the host's table of tracked connections.
#include "guest/spawn_nftables.hpp"

#include <linux/if_packet.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
// The kernel's headers must follow libc's.
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include <cstddef>

#include "guest/netlink_request.hpp"
#include "guest/network_layout.hpp"

namespace sandfleet {
namespace {

constexpr const char* kName = "sandfleet";  // Of the table and of its one chain.
constexpr std::uint32_t kTcpFlagsAt = 13;
constexpr std::uint32_t kQuestionCountAt = sizeof(udphdr) + 4;  // Of a DNS message.

// Writes one address family's table into a request. A rule is a list of expressions, which pass values in registers.
// A comparison that fails ends its rule.
class Table {
 public:
  Table(NetlinkRequest& request, std::uint8_t family) : request_(request), family_(family) {
    begin(NFT_MSG_NEWTABLE);
    request_.add_text(NFTA_TABLE_NAME, kName);
    begin(NFT_MSG_NEWCHAIN);
    request_.add_text(NFTA_CHAIN_TABLE, kName);
    request_.add_text(NFTA_CHAIN_NAME, kName);
    request_.add_text(NFTA_CHAIN_TYPE, "filter");
    request_.nest(NFTA_CHAIN_HOOK, [&] {
      request_.add_big_endian(NFTA_HOOK_HOOKNUM, NF_INET_PRE_ROUTING);
      request_.add_big_endian(NFTA_HOOK_PRIORITY, 0);
    });
  }

  // Adds a rule of the expressions that `fill` adds, which then accepts the packet.
  template <typename Fill>
  void accept_after(Fill fill) {
    begin(NFT_MSG_NEWRULE);
    request_.add_text(NFTA_RULE_TABLE, kName);
    request_.add_text(NFTA_RULE_CHAIN, kName);
    request_.nest(NFTA_RULE_EXPRESSIONS, [&] {
      fill();
      accept();
    });
  }

  void load_meta(nft_meta_keys key) {
    expression("meta", [&] {
      request_.add_big_endian(NFTA_META_KEY, key);
      request_.add_big_endian(NFTA_META_DREG, NFT_REG_1);
    });
  }

  void load_header(nft_payload_bases header, std::size_t offset, std::uint32_t size) {
    expression("payload", [&] {
      request_.add_big_endian(NFTA_PAYLOAD_BASE, header);
      request_.add_big_endian(NFTA_PAYLOAD_OFFSET, static_cast<std::uint32_t>(offset));
      request_.add_big_endian(NFTA_PAYLOAD_LEN, size);
      request_.add_big_endian(NFTA_PAYLOAD_DREG, NFT_REG_1);
    });
  }

  void keep_bits(std::uint8_t mask) {
    expression("bitwise", [&] {
      request_.add_big_endian(NFTA_BITWISE_SREG, NFT_REG_1);
      request_.add_big_endian(NFTA_BITWISE_DREG, NFT_REG_1);
      request_.add_big_endian(NFTA_BITWISE_LEN, sizeof mask);
      add_value(NFTA_BITWISE_MASK, mask);
      add_value(NFTA_BITWISE_XOR, std::uint8_t{0});
    });
  }

  template <typename Value>
  void compare(nft_cmp_ops relation, const Value& value) {
    expression("cmp", [&] {
      request_.add_big_endian(NFTA_CMP_SREG, NFT_REG_1);
      request_.add_big_endian(NFTA_CMP_OP, relation);
      add_value(NFTA_CMP_DATA, value);
    });
  }

  template <typename Prefix>
  void require_destination(const Prefix& prefix, nft_cmp_ops relation = NFT_CMP_EQ) {
    const std::size_t offset = family_ == NFPROTO_IPV4 ? offsetof(iphdr, daddr) : offsetof(ip6_hdr, ip6_dst);
    load_header(NFT_PAYLOAD_NETWORK_HEADER, offset, sizeof prefix);
    compare(relation, prefix);
  }

  // Only the supervisor's sockets are transparent.
  void require_programs_socket() {
    expression("socket", [&] {
      request_.add_big_endian(NFTA_SOCKET_KEY, NFT_SOCKET_TRANSPARENT);
      request_.add_big_endian(NFTA_SOCKET_DREG, NFT_REG_1);
    });
    compare(NFT_CMP_EQ, std::uint8_t{0});
  }

  void hide_from_tcp() {
    load_value(NFT_REG_1, std::uint8_t{PACKET_OTHERHOST});
    expression("meta", [&] {
      request_.add_big_endian(NFTA_META_KEY, NFT_META_PKTTYPE);
      request_.add_big_endian(NFTA_META_SREG, NFT_REG_1);
    });
  }

  template <typename Address>
  void give_to_listener(const Address& address) {
    load_value(NFT_REG_1, address);
    load_value(NFT_REG_2, htons(layout::kNameServerPort));
    expression("tproxy", [&] {
      request_.add_big_endian(NFTA_TPROXY_FAMILY, family_);
      request_.add_big_endian(NFTA_TPROXY_REG_ADDR, NFT_REG_1);
      request_.add_big_endian(NFTA_TPROXY_REG_PORT, NFT_REG_2);
    });
  }

 private:
  void begin(nf_tables_msg_types type) {
    request_.begin_message((NFNL_SUBSYS_NFTABLES << 8) | type, NLM_F_CREATE | NLM_F_APPEND,
                           nfgenmsg{.nfgen_family = family_});
  }

  template <typename Fill>
  void expression(const char* name, Fill fill) {
    request_.nest(NFTA_LIST_ELEM, [&] {
      request_.add_text(NFTA_EXPR_NAME, name);
      request_.nest(NFTA_EXPR_DATA, fill);
    });
  }

  template <typename Value>
  void add_value(int type, const Value& value) {
    request_.nest(type, [&] { request_.add(NFTA_DATA_VALUE, value); });
  }

  template <typename Value>
  void load_value(nft_registers target, const Value& value) {
    expression("immediate", [&] {
      request_.add_big_endian(NFTA_IMMEDIATE_DREG, target);
      add_value(NFTA_IMMEDIATE_DATA, value);
    });
  }

  void accept() {
    expression("immediate", [&] {
      request_.add_big_endian(NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT);
      request_.nest(NFTA_IMMEDIATE_DATA, [&] {
        request_.nest(NFTA_DATA_VERDICT, [&] { request_.add_big_endian(NFTA_VERDICT_CODE, NF_ACCEPT); });
      });
    });
  }

  NetlinkRequest& request_;
  std::uint8_t family_;
};

// A program may be set to use a DNS server outside, which UDP cannot reach. The supervisor answers in its place.
void catch_dns_queries(Table& table) {
  table.accept_after([&] {
    table.load_meta(NFT_META_L4PROTO);
    table.compare(NFT_CMP_EQ, std::uint8_t{IPPROTO_UDP});
    table.load_header(NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(udphdr, dest), 2);
    table.compare(NFT_CMP_EQ, htons(layout::kNameServerPort));
    table.load_header(NFT_PAYLOAD_TRANSPORT_HEADER, kQuestionCountAt, 2);
    table.compare(NFT_CMP_EQ, htons(1));
    table.require_destination(std::uint8_t{IN_LOOPBACKNET}, NFT_CMP_NEQ);
    table.require_destination(htonl(layout::kOwnAddress), NFT_CMP_NEQ);
    table.give_to_listener(::inet_addr(layout::kNameServer));
  });
}

template <typename Prefix, typename Address>
void add_rules(NetlinkRequest& request, std::uint8_t family, const Prefix& loopback, const Address& listener) {
  Table table(request, family);
  if (family == NFPROTO_IPV4) catch_dns_queries(table);
  table.accept_after([&] {
    table.load_meta(NFT_META_L4PROTO);
    table.compare(NFT_CMP_NEQ, std::uint8_t{IPPROTO_TCP});
  });
  table.accept_after([&] {
    table.load_header(NFT_PAYLOAD_TRANSPORT_HEADER, kTcpFlagsAt, 1);
    table.keep_bits(TH_SYN | TH_ACK);
    table.compare(NFT_CMP_NEQ, std::uint8_t{TH_SYN});
  });
  if (family == NFPROTO_IPV4) table.accept_after([&] { table.require_destination(htonl(layout::kOwnAddress)); });
  table.accept_after([&] {
    table.require_destination(loopback);
    table.require_programs_socket();
  });
  table.accept_after([&] {
    table.load_meta(NFT_META_MARK);
    table.compare(NFT_CMP_NEQ, layout::kSupervisorMark);
    table.hide_from_tcp();
  });
  table.accept_after([&] { table.give_to_listener(listener); });
}

}  // namespace

int load_catching_rules(bool has_ipv6) {
  NetlinkRequest request;
  const nfgenmsg batch{.res_id = htons(NFNL_SUBSYS_NFTABLES)};
  request.begin_message(NFNL_MSG_BATCH_BEGIN, 0, batch);
  add_rules(request, NFPROTO_IPV4, std::uint8_t{IN_LOOPBACKNET}, ::inet_addr(layout::kNameServer));
  if (has_ipv6) add_rules(request, NFPROTO_IPV6, in6addr_loopback, in6addr_loopback);
  request.begin_message(NFNL_MSG_BATCH_END, 0, batch);
  return request.send(NETLINK_NETFILTER);
}

}  // namespace sandfleet
