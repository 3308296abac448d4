// The one copy of the template that precompiled.hpp declares extern.
#include "cmake/precompiled.hpp"

#if FMT_VERSION < 100000
template void fmt::detail::vformat_to<char>(fmt::detail::buffer<char>&, fmt::string_view, fmt::format_args,
                                            fmt::detail::locale_ref);
#endif
