#include "net/tls_stream.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <stdexcept>

#include "core/egress_rules.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kRecordBytes = 16'384;

TlsContext new_client_context(int verification) {
  TlsContext made(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  if (!made) throw std::bad_alloc();
  SSL_CTX_set_verify(made.get(), verification, nullptr);
  return made;
}

// OpenSSL would otherwise ask the daemon's terminal for the passphrase of an encrypted PEM block.
int give_no_passphrase(char* /*buffer*/, int /*size*/, int /*is_for_writing*/, void* /*data*/) { return -1; }

}  // namespace

TlsContext trusting_the_hosts_authorities() {
  static const TlsContext context = [] {
    TlsContext made = new_client_context(SSL_VERIFY_PEER);
    SSL_CTX_set_default_verify_paths(made.get());
    return made;
  }();
  return context;
}

TlsContext trusting_anyone() {
  static const TlsContext context = new_client_context(SSL_VERIFY_NONE);
  return context;
}

TlsContext trusting_only(const std::string& pem) {
  TlsContext context = new_client_context(SSL_VERIFY_PEER);
  X509_STORE* const store = SSL_CTX_get_cert_store(context.get());
  X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);  // A certificate counts even if it is not a root.
  const std::shared_ptr<BIO> text(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  int count = 0;
  ERR_clear_error();
  while (X509* const certificate = PEM_read_bio_X509(text.get(), nullptr, give_no_passphrase, nullptr)) {
    count += X509_STORE_add_cert(store, certificate);
    X509_free(certificate);
  }
  const bool has_read_all = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_clear_error();
  if (count == 0 || !has_read_all) throw std::invalid_argument("must be one or more certificates in PEM");
  return context;
}

void TlsStream::begin(const TlsContext& context) {
  ssl_.reset(SSL_new(context.get()), SSL_free);
  if (!ssl_) throw std::bad_alloc();
  SSL_set_bio(ssl_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  SSL_set_min_proto_version(ssl_.get(), TLS1_2_VERSION);
  SSL_set_options(ssl_.get(), SSL_OP_NO_RENEGOTIATION);
}

Task<std::string> TlsStream::accept(TlsContext context) {
  begin(context);
  SSL_set_accept_state(ssl_.get());
  return shake_hands();
}

Task<std::string> TlsStream::connect(std::string host, TlsContext trust) {
  begin(trust);
  SSL_set_connect_state(ssl_.get());
  if (!parse_address(host)) SSL_ctrl(ssl_.get(), SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, host.data());
  if (SSL_set1_host(ssl_.get(), host.c_str()) != 1) co_return "its name cannot be checked";
  co_return co_await shake_hands();
}

Task<std::string> TlsStream::shake_hands() {
  std::function<int()> call = [this] { return SSL_do_handshake(ssl_.get()); };
  const int outcome = co_await drive(std::move(call));
  if (outcome == SSL_ERROR_NONE) co_return std::string();
  if (const long result = SSL_get_verify_result(ssl_.get());
      result != X509_V_OK && SSL_get_verify_mode(ssl_.get()) != SSL_VERIFY_NONE)
    co_return X509_verify_cert_error_string(result);
  co_return failure_.empty() ? "the connection was closed" : failure_;
}

Task<int> TlsStream::drive(std::function<int()> call) {
  for (;;) {
    ERR_clear_error();
    const int outcome = SSL_get_error(ssl_.get(), call());
    if (const char* reason = ERR_reason_error_string(ERR_peek_error())) failure_ = reason;
    ERR_clear_error();  // The thread's other users of OpenSSL must not find it.
    // A read that waited for a write under way could block a peer that writes before it reads. That write sends all.
    if (!is_flushing_ && BIO_ctrl_pending(SSL_get_wbio(ssl_.get())) > 0) {
      const bool is_written = co_await flush();
      if (!is_written) co_return SSL_ERROR_SYSCALL;
    }
    if (outcome != SSL_ERROR_WANT_READ) co_return outcome;
    const std::optional<std::string_view> received = co_await below_.read();
    if (!received) co_return SSL_ERROR_SYSCALL;
    // Many servers close without a word, and HTTP's own framing shows whether a message was whole.
    if (received->empty()) co_return SSL_ERROR_ZERO_RETURN;
    BIO_write(SSL_get_rbio(ssl_.get()), received->data(), static_cast<int>(received->size()));
  }
}

Task<bool> TlsStream::flush() {
  BIO* const outgoing = SSL_get_wbio(ssl_.get());
  is_flushing_ = true;
  bool is_written = true;
  while (is_written && BIO_ctrl_pending(outgoing) > 0) {
    std::string sealed(BIO_ctrl_pending(outgoing), '\0');
    BIO_read(outgoing, sealed.data(), static_cast<int>(sealed.size()));
    is_written = co_await below_.write(sealed);
  }
  is_flushing_ = false;
  flushed_.notify();
  co_return is_written;
}

Task<std::optional<std::string_view>> TlsStream::read() {
  plain_.resize(kRecordBytes);
  std::size_t size = 0;
  std::function<int()> call = [&] { return SSL_read_ex(ssl_.get(), plain_.data(), plain_.size(), &size); };
  const int outcome = co_await drive(std::move(call));
  if (outcome != SSL_ERROR_NONE && outcome != SSL_ERROR_ZERO_RETURN) co_return std::nullopt;
  co_return std::string_view(plain_).substr(0, size);
}

Task<bool> TlsStream::write(std::string_view bytes) {
  if (bytes.empty()) co_return true;
  while (is_flushing_) co_await flushed_.wait();
  std::function<int()> call = [&] { return SSL_write(ssl_.get(), bytes.data(), static_cast<int>(bytes.size())); };
  const int outcome = co_await drive(std::move(call));
  co_return outcome == SSL_ERROR_NONE;
}

Task<> TlsStream::shut_down() {
  std::function<int()> call = [this] { return std::max(1, SSL_shutdown(ssl_.get())); };
  co_await drive(std::move(call));
}

}  // namespace sandfleet
