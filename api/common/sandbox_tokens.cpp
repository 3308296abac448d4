#include "api/common/sandbox_tokens.hpp"

#include <openssl/evp.h>

#include "api/common/call.hpp"
#include "core/base64.hpp"
#include "core/digest.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kTokenDigits = 48;

// The key that a token claims to be from.
std::string key_id_in(std::string_view token) { return std::string(token.substr(0, token.find('.'))); }

// Signs one URL with many tokens. The URL's path, which may be long, is hashed only once.
class UrlSigner {
 public:
  explicit UrlSigner(const UrlSignature& url) : after_(url.after) {
    if (!begun_ || !copy_ || EVP_DigestInit_ex(begun_.get(), EVP_sha256(), nullptr) != 1) throw std::bad_alloc();
    EVP_DigestUpdate(begun_.get(), url.before.data(), url.before.size());
  }

  std::string sign(const std::string& token) {
    const std::string rest = token + after_;
    std::string digest(static_cast<std::size_t>(EVP_MD_get_size(EVP_sha256())), '\0');
    if (EVP_MD_CTX_copy_ex(copy_.get(), begun_.get()) != 1) throw std::bad_alloc();
    EVP_DigestUpdate(copy_.get(), rest.data(), rest.size());
    EVP_DigestFinal_ex(copy_.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
    const std::string encoded = to_base64(digest);
    return "v1_" + encoded.substr(0, encoded.find('='));
  }

 private:
  using Hash = std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)>;

  std::string after_;
  Hash begun_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
  Hash copy_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

}  // namespace

// A token depends on its key's secret, so it also ends when a later daemon has another admin key, or another ledger.
std::string SandboxTokens::token_for(const std::string& sandbox_secret, const std::string& key_id) const {
  const std::string hashed = key_id + '.' + keys_.secret_hash(key_id).value_or("") + '.' + sandbox_secret;
  return key_id + '.' + sha256(hashed).substr(0, kTokenDigits);
}

std::string SandboxTokens::issue(const std::shared_ptr<LongLivedSandbox>& sandbox, const std::string& key_id) {
  // Pruning only when the count has doubled takes constant time per token, on average.
  if (issued_.size() > 2 * count_after_pruning_) {
    std::erase_if(issued_, [this](const auto& entry) { return !sandbox_if_in_force(entry.first, entry.second); });
    count_after_pruning_ = issued_.size();
  }
  sandbox->add_token_key(key_id);
  return issued_.emplace(token_for(sandbox->identity().secret, key_id), sandbox).first->first;
}

std::optional<std::string> SandboxTokens::verify(std::string_view token, const std::string& sandbox_secret) const {
  std::string key_id = key_id_in(token);
  if (!is_secret(token, token_for(sandbox_secret, key_id)) || !keys_.secret_hash(key_id)) return std::nullopt;
  return key_id;
}

bool SandboxTokens::may_be_token(std::string_view text) const {
  const std::string key_id = key_id_in(text);
  return text.size() == key_id.size() + 1 + kTokenDigits && keys_.secret_hash(key_id);
}

// Cutting the hash short keeps it from being extended.
std::string SandboxTokens::sign(const std::string& sandbox_secret, const std::string& key_id,
                                std::string_view claim) const {
  constexpr std::size_t kSignatureDigits = 32;
  return sha256(token_for(sandbox_secret, key_id).append(" signs ").append(claim)).substr(0, kSignatureDigits);
}

std::optional<SandboxAccess> SandboxTokens::find_signer(const UrlSignature& signature) const {
  if (signature.value.empty()) return std::nullopt;
  UrlSigner signer(signature);
  for (const auto& [token, issued_for] : issued_) {
    std::shared_ptr<LongLivedSandbox> sandbox = sandbox_if_in_force(token, issued_for);
    if (sandbox && is_secret(signature.value, signer.sign(token)))
      return SandboxAccess{std::move(sandbox), key_id_in(token)};
  }
  return std::nullopt;
}

std::shared_ptr<LongLivedSandbox> SandboxTokens::sandbox_if_in_force(
    const std::string& token, const std::weak_ptr<LongLivedSandbox>& issued_for) const {
  std::shared_ptr<LongLivedSandbox> sandbox = issued_for.lock();
  return sandbox && !sandbox->ending() && keys_.secret_hash(key_id_in(token)) ? sandbox : nullptr;
}

}  // namespace sandfleet
