#include "os/random.hpp"

#include <unistd.h>

#include "os/error.hpp"

namespace sandfleet {

std::string random_hex(std::size_t digits) {
  std::string text(digits, '\0');
  checked(::getentropy(text.data(), text.size()), "getentropy");
  for (char& digit : text) digit = "0123456789abcdef"[digit & 0xf];
  return text;
}

}  // namespace sandfleet
