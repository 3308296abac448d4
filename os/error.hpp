#pragma once

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>

namespace sandfleet {

// Returns a system call's result, or throws errno as a std::system_error if the result is negative.
template <typename Result>
Result checked(Result result, std::string_view doing) {
  if (result < 0) {
    const int error = errno;
    throw std::system_error(error, std::generic_category(), std::string(doing));
  }
  return result;
}

[[nodiscard]] inline std::string describe_errno(int error) { return std::generic_category().message(error); }

}  // namespace sandfleet
