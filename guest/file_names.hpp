// A file's name is any bytes, but the APIs carry only text. So each byte that is not part of a UTF-8 character travels
// as a stand-in: the private-use character U+10FE00 plus that byte. The guest translates every path on its way in and
// out, and the daemon never sees the difference.
//
// The half surrogates that Python uses for this would not do: protobuf, URLs and strict JSON parsers refuse them.
#pragma once

#include <string>
#include <string_view>

namespace sandfleet {

// Always valid UTF-8. A stand-in that the name itself holds is replaced byte by byte, so no two names give one text.
[[nodiscard]] std::string name_as_text(std::string_view bytes);

// The inverse. Bytes that are not UTF-8 stay as they are.
[[nodiscard]] std::string name_as_bytes(std::string_view text);

}  // namespace sandfleet
