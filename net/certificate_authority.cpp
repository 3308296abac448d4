#include "net/certificate_authority.hpp"

#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <chrono>
#include <stdexcept>

#include "core/egress_rules.hpp"

namespace sandfleet {
namespace {

using Key = std::shared_ptr<EVP_PKEY>;
using Certificate = std::shared_ptr<X509>;
using Days = std::chrono::days;

constexpr std::size_t kMostHostsKept = 1024;

void require(bool holds) {
  if (!holds) throw std::runtime_error("OpenSSL cannot make or read a certificate");
}

Key new_key() {
  Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free);
  require(key != nullptr);
  return key;
}

struct Signing {
  const char* name;
  Days life;
  std::vector<std::pair<int, std::string>> extensions;
};

// Without an `issuer`, the certificate is its own.
Certificate sign(const Signing& signing, EVP_PKEY* key, X509* issuer, EVP_PKEY* issuers_key) {
  Certificate made(X509_new(), X509_free);
  const std::shared_ptr<BIGNUM> serial(BN_new(), BN_free);
  require(made && serial && BN_rand(serial.get(), 127, BN_RAND_TOP_ANY, BN_RAND_BOTTOM_ANY) == 1);
  if (issuer == nullptr) issuer = made.get();
  X509_set_version(made.get(), X509_VERSION_3);
  BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(made.get()));
  X509_time_adj_ex(X509_getm_notBefore(made.get()), -1, 0, nullptr);
  X509_time_adj_ex(X509_getm_notAfter(made.get()), static_cast<int>(signing.life.count()), 0, nullptr);
  X509_NAME_add_entry_by_txt(X509_get_subject_name(made.get()), "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>(signing.name), -1, -1, 0);
  X509_set_issuer_name(made.get(), X509_get_subject_name(issuer));
  X509_set_pubkey(made.get(), key);
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, made.get(), nullptr, nullptr, 0);
  for (const auto& [kind, value] : signing.extensions) {
    const std::shared_ptr<X509_EXTENSION> extension(X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()),
                                                    X509_EXTENSION_free);
    require(extension && X509_add_ext(made.get(), extension.get(), -1) == 1);
  }
  require(X509_sign(made.get(), issuers_key, EVP_sha256()) > 0);
  return made;
}

// With a `key`, that comes first.
std::string pem_of(X509* certificate, EVP_PKEY* key = nullptr) {
  const std::shared_ptr<BIO> text(BIO_new(BIO_s_mem()), BIO_free);
  require(text &&
          (key == nullptr || PEM_write_bio_PrivateKey(text.get(), key, nullptr, nullptr, 0, nullptr, nullptr) == 1));
  require(PEM_write_bio_X509(text.get(), certificate) == 1);
  std::string pem(BIO_ctrl_pending(text.get()), '\0');
  BIO_read(text.get(), pem.data(), static_cast<int>(pem.size()));
  return pem;
}

}  // namespace

struct CertificateAuthority::State {
  Key key;
  Certificate certificate;
  Key hosts_key = new_key();
  std::map<std::string, TlsContext> by_host;
  Days signed_on{};  // The day on which those were signed.
};

std::string CertificateAuthority::generate() {
  const Key key = new_key();
  const Signing signing{"sandfleet's authority for sandboxes",
                        Days(36'500),
                        {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                         {NID_key_usage, "critical,keyCertSign"},
                         {NID_subject_key_identifier, "hash"}}};
  return pem_of(sign(signing, key.get(), nullptr, key.get()).get(), key.get());
}

CertificateAuthority::CertificateAuthority(const std::string& pem) : state_(std::make_unique<State>()) {
  const std::shared_ptr<BIO> text(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  state_->key.reset(PEM_read_bio_PrivateKey(text.get(), nullptr, nullptr, nullptr), EVP_PKEY_free);
  state_->certificate.reset(PEM_read_bio_X509(text.get(), nullptr, nullptr, nullptr), X509_free);
  require(state_->key && state_->certificate);
}

CertificateAuthority::~CertificateAuthority() = default;

std::string CertificateAuthority::certificate() const { return pem_of(state_->certificate.get()); }

TlsContext CertificateAuthority::context_as(const std::string& host) {
  const Days today = std::chrono::floor<Days>(std::chrono::system_clock::now().time_since_epoch());
  if (std::exchange(state_->signed_on, today) != today || state_->by_host.size() >= kMostHostsKept)
    state_->by_host.clear();
  if (const auto found = state_->by_host.find(host); found != state_->by_host.end()) return found->second;

  const Signing signing{"sandfleet",
                        Days(7),
                        {{NID_basic_constraints, "critical,CA:FALSE"},
                         {NID_key_usage, "critical,digitalSignature"},
                         {NID_ext_key_usage, "serverAuth"},
                         {NID_authority_key_identifier, "keyid"},
                         {NID_subject_alt_name, (parse_address(host) ? "IP:" : "DNS:") + host}}};
  const Certificate certificate = sign(signing, state_->hosts_key.get(), state_->certificate.get(), state_->key.get());
  const TlsContext context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  require(context && SSL_CTX_use_certificate(context.get(), certificate.get()) == 1 &&
          SSL_CTX_use_PrivateKey(context.get(), state_->hosts_key.get()) == 1);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  return state_->by_host[host] = context;
}

}  // namespace sandfleet
