// The guest in a Kubernetes pod, where it is PID 1. It waits for the daemon to connect, confines itself, and becomes
// the supervisor. backends/kubernetes/pod_spec.cpp writes its command line:
//
//     pod-guest SECRET_SHA256 KEY_SHARE TIMEOUT_S PROCESSES OPEN_FILES FILE_BYTES NEEDS_LOOPBACK
//               [[NAME=value]... COMMAND...]
#include <cstdio>
#include <string>

#include "guest/pod/confinement.hpp"
#include "guest/pod/handshake.hpp"
#include "guest/pod/network_thread.hpp"
#include "guest/supervise.hpp"

int main(int argc, char** argv) try {
  using namespace sandfleet;
  constexpr int kOwnWords = 8;
  if (argc < kOwnWords) return 2;
  const auto number = [argv](int place) { return std::stoul(argv[place]); };
  NetworkThread network(accept_first_daemon(argv[1], argv[2], std::chrono::seconds(number(3))));
  GuestChannel channel(network.take().value());
  const auto prepare = [&] {
    confine({number(4), number(5), number(6), number(7) != 0});
    return launch_standby(std::span(argv, argc).subspan(kOwnWords));
  };
  supervise(channel, prepare, &network);
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
