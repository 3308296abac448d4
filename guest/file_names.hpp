// A file's name can be any bytes, but the APIs carry only text. So each byte that is not part of a UTF-8 character
// travels as a stand-in: the private-use character U+10FE00 plus that byte. The guest translates every path on its way
// in and out, so the daemon sees only text.
//
// Python uses lone surrogates for this purpose, but protobuf, URLs and strict JSON parsers refuse those.
#pragma once

#include <string>
#include <string_view>

namespace sandfleet {

// Always returns valid UTF-8. If the name itself contains a stand-in, each of the stand-in's bytes is replaced, so two
// names never give the same text.
[[nodiscard]] std::string name_as_text(std::string_view bytes);

// The inverse of `name_as_text`. Bytes that are not UTF-8 stay as they are.
[[nodiscard]] std::string name_as_bytes(std::string_view text);

}  // namespace sandfleet
