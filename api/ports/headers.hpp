// What is changed in the headers that pass between a client and a sandbox's server, besides credentials.
#pragma once

#include "api/ports/address.hpp"

namespace sandfleet::ports {

// `host_header` is as in SandboxOptions.
void edit_request_headers(const Address& address, const SandboxDomain& domain, const std::string& host_header,
                          HttpHeaders& headers);

void edit_reply_headers(const Address& address, bool server_has_tls, HttpHeaders& headers);

}  // namespace sandfleet::ports
