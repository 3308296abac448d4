#pragma once

#include <array>

namespace sandfleet {

// Where distributions keep the CA certificates and OpenSSL's settings, with the folders that links among them point to.
// A host has only some of these. None is a parent such as /etc/pki, which also holds private keys.
inline constexpr auto kTrustStorePaths = std::to_array<const char*>({
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    // Red Hat and Fedora
    "/etc/pki/ca-trust/extracted",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/certs",
    // Arch
    "/etc/ca-certificates/extracted",
    "/etc/ssl/cert.pem",
});

}  // namespace sandfleet
