#pragma once

#include "async/byte_stream.hpp"
#include "backends/channel/channel.hpp"

namespace sandfleet {

class SandboxDriver;

// As Sandbox::connect. It uses a socket in the sandbox's own network if the driver can make one, as that is several
// times faster. Otherwise the guest connects, and passes the bytes on over the channel.
[[nodiscard]] Task<std::unique_ptr<ByteStream>> connect_to_port(std::shared_ptr<Channel> channel, SandboxDriver& driver,
                                                                int port, std::stop_token stop);

}  // namespace sandfleet
