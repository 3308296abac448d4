#pragma once

#include <map>
#include <memory>
#include <string>

struct ssl_ctx_st;  // NOLINT(readability-identifier-naming): OpenSSL's.

namespace sandfleet {

using TlsContext = std::shared_ptr<ssl_ctx_st>;

// The authority that signs for the hosts whose TLS the daemon opens. Only this installation's sandboxes trust it. The
// daemon's templates share it. Its calls throw std::runtime_error.
class CertificateAuthority {
 public:
  // Makes a new private key and its certificate, as PEM.
  [[nodiscard]] static std::string generate();

  // `pem` is from `generate`.
  explicit CertificateAuthority(const std::string& pem);
  CertificateAuthority(const CertificateAuthority&) = delete;
  CertificateAuthority& operator=(const CertificateAuthority&) = delete;
  ~CertificateAuthority();

  [[nodiscard]] std::string certificate() const;

  // For answering a sandbox as `host`.
  [[nodiscard]] TlsContext context_as(const std::string& host);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sandfleet
